// The live columns of one group's samples: their extremes, standardised values and order.
#pragma once

#include <vector>

#include "core/samples.hpp"
#include "runtime/buffer.hpp"
#include "runtime/pool.hpp"

namespace ib::mi {

struct Ranked {
  double value;
  Index row;
};

// Sorts by value, keeping the order of ties. `centre`, any typical value, only helps speed.
void sort_ranked(runtime::Context& context, Ranked* items, Index n, double centre);

// Calls body(first, last) for each run of equal values.
template <class Body>
void for_each_run(const Ranked* sorted, Index n, const Body& body) {
  for (Index first = 0, last = 1; first < n; first = last++) {
    while (last < n && sorted[last].value == sorted[first].value) ++last;
    body(first, last);
  }
}

// Rows cut into at most 64 pieces by shape alone, so that sums do not depend on the threads.
struct RowChunks {
  Index n, rows;

  RowChunks(Index n, Index fewest_rows) : n(n), rows(greater(fewest_rows, ceil_div(n, 64))) {}
  Index count() const { return ceil_div(n, rows); }
  // Calls body(chunk, first, last).
  template <class Body>
  void run(runtime::Context& context, const Body& body) const {
    runtime::parallel_for(context, count(), [&](Index chunk, int) {
      body(chunk, chunk * rows, lesser(n, (chunk + 1) * rows));
    });
  }
};

struct Columns {
  Samples samples;
  Index n;
  bool finite = true;
  std::vector<Index> live;         // the columns that are not constant
  std::vector<Summary> summaries;  // of those

  Columns(runtime::Context& context, const Samples& samples, Index n);
  Index width() const { return Index(live.size()); }
  runtime::Buffer<Ranked> sorted(runtime::Context& context, Index column) const;
};

// Live columns scaled to unit variance, row-major.
struct Standardised {
  Index n, width;
  runtime::Buffer<double> values;
  double margin = 0;  // the largest of the columns' Standardiser::margin

  Standardised(runtime::Context& context, const Columns& columns);
  const double* operator[](Index row) const { return values.data() + row * width; }
};

}  // namespace ib::mi
