// Cuts rows into tasks. The cuts depend on the shape alone, so sums do not depend on the threads.
#pragma once

#include <algorithm>

#include "common/cpu/buffer.hpp"
#include "common/cpu/thread_pool.hpp"

namespace ib {

struct Range {
  Index begin, end;
  Index size() const { return end - begin; }
};

// Piece `part` of `parts` nearly equal pieces of [0, n), cut at multiples of `step`.
inline Range piece(Index n, Index parts, Index part, Index step = 1) {
  if (parts == 1) return {0, n};
  const Index units = ceil_div(n, step);
  return {units * part / parts * step, lesser(units * (part + 1) / parts * step, n)};
}

// `wanted` tasks, but at least one and at most `most`.
inline Index task_count(Index wanted, Index most) {
  return greater(lesser(wanted, most), Index(1));
}

// The fewest rows that are worth a task, if it only copies or adds them.
constexpr Index kLightRows = 1 << 15;

// n rows in at most kMost chunks, of `rows` each but for the last.
struct RowChunks {
  static constexpr Index kMost = 64;
  Index n, rows;

  RowChunks(Index n, Index fewest_rows) : n(n), rows(greater(fewest_rows, ceil_div(n, kMost))) {}
  Index count() const { return ceil_div(n, rows); }
  // Calls body(chunk, first, last).
  template <class Body>
  void run(runtime::Context& context, const Body& body) const {
    runtime::parallel_for(context, count(), [&](Index chunk, int) {
      body(chunk, chunk * rows, lesser(n, (chunk + 1) * rows));
    });
  }
};

// The sum over the chunks of what add(first, last, part) adds to `size` zeros.
template <class Add>
runtime::Buffer<double> sum_chunks(runtime::Context& context, const RowChunks& chunks, Index size,
                                   const Add& add) {
  runtime::Buffer<double> parts(chunks.count() * size);
  // A chunk is added in steps, so that Ctrl-C is seen between them.
  constexpr Index kStepEntries = 1 << 28, kLeastStepRows = 96;
  const Index step = greater(kLeastStepRows, kStepEntries / size);
  chunks.run(context, [&](Index chunk, Index first, Index last) {
    std::fill_n(&parts[chunk * size], size, 0.0);
    for (; first < last; first += step) {
      add(first, lesser(last, first + step), &parts[chunk * size]);
      if (first + step < last) context.check();
    }
  });
  if (chunks.count() == 1) return parts;
  runtime::Buffer<double> sums(size);
  std::copy_n(parts.data(), size, sums.data());
  for (Index chunk = 1; chunk < chunks.count(); ++chunk) {
    for (Index i = 0; i < size; ++i) sums[i] += parts[chunk * size + i];
  }
  return sums;
}

}  // namespace ib
