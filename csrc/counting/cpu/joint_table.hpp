// The loops behind `joint_table`: a column's extent, its bins, and the count of pairs.
#pragma once

#include "common/cpu/dispatch.hpp"
#include "common/cpu/thread_pool.hpp"

namespace ib {

// `whole` says that no value has a fraction. Neither it nor the ends hold unless all are `finite`.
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

// The number of sorted cuts at or below each value.
IB_PER_ISA(template <class T> void bin_codes(runtime::Context& context, const T* values, Index n,
                                             const T* cuts, Index n_cuts, std::int32_t* codes));

// Adds the pairs to a row-major table. Codes are std::int32_t or Index.
IB_PER_ISA(template <class X, class Y> void count_pairs(runtime::Context& context, TableAxis<X> x,
                                                        TableAxis<Y> y, Index n, Index* table));

}  // namespace ib
