// Sorting and selection of rows by a value.
#pragma once

#include "common/cpu/partition.hpp"

namespace ib {

struct Ranked {
  double value;
  Index row;
};

// Sorts by value, keeping the order of ties. `centre` is any typical value; it affects only speed.
void sort_ranked(runtime::Context& context, Ranked* items, Index n, double centre);

struct Run {
  Index first, last;
};

// The run [first, last) of ties that holds rank `wanted`. Smaller items are moved before it.
Run select_ranked(Ranked* items, Index n, Index wanted);

// Calls body(first, last) for each run of equal values.
template <class Body>
void for_each_run(const Ranked* sorted, Index n, const Body& body) {
  for (Index first = 0, last = 1; first < n; first = last++) {
    while (last < n && sorted[last].value == sorted[first].value) ++last;
    body(first, last);
  }
}

// The same, in parallel.
template <class Body>
void for_each_run(runtime::Context& context, const Ranked* sorted, Index n, const Body& body) {
  const auto inside_run = [&](Index i) {
    return 0 < i && i < n && sorted[i].value == sorted[i - 1].value;
  };
  RowChunks(n, kLightRows).run(context, [&](Index, Index begin, Index end) {
    while (begin < end && inside_run(begin)) ++begin;
    while (begin < end && inside_run(end)) ++end;
    for_each_run(sorted + begin, end - begin,
                 [&](Index first, Index last) { body(begin + first, begin + last); });
  });
}

}  // namespace ib
