// The loops behind `joint_table`: a column's extent, its bins, and the count of pairs.
#pragma once

#include <algorithm>

#include "common/cpu/dispatch.hpp"
#include "common/cpu/thread_pool.hpp"

namespace ib {

// The least and greatest values, and whether all are integers. These count only if all are finite.
template <class T>
struct Extent {
  T low, high;
  bool finite, whole;
};

// Row i falls at codes[i] − low, which must be within [0, size).
template <class T>
struct TableAxis {
  const T* codes;
  Index low, size;
};

// For float, double, std::int32_t and Index, and n > 0.
IB_PER_ISA(template <class T> Extent<T> extent(runtime::Context& context, const T* values,
                                               Index n));

// Writes the bins − 1 values at which equal-frequency bins after the first begin. Tied values must
// share a bin, so a cut inside a run of ties moves to the run's nearer end.
template <class T>
void quantile_cuts(const T* sorted, Index n, Index bins, T* cuts) {
  for (Index i = 1; i < bins; ++i) {
    const T* wanted = sorted + i * n / bins;
    const auto [first, after] = std::equal_range(sorted, sorted + n, *wanted);
    const bool later = after < sorted + n && (first == sorted || after - wanted < wanted - first);
    cuts[i - 1] = later ? *after : *first;
  }
}

// Writes the number of sorted cuts at or below each value.
IB_PER_ISA(template <class T> void bin_codes(runtime::Context& context, const T* values, Index n,
                                             const T* cuts, Index n_cuts, std::int32_t* codes));

// Adds the pairs to a row-major table. Codes are std::int32_t or Index.
IB_PER_ISA(template <class X, class Y> void count_pairs(runtime::Context& context, TableAxis<X> x,
                                                        TableAxis<Y> y, Index n, Index* table));

}  // namespace ib
