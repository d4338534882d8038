// Checks a row of counts, and takes the logarithms of its probabilities, however small they are.
#pragma once

#include "common/simd/math.hpp"
#include "common/simd/packed_product.hpp"

namespace ib::IB_ISA {

// Below this a probability may lose digits to underflow.
template <class T>
constexpr T kTiny = T(0x1p-100);

// The logarithm of any positive number, subnormal ones included.
template <class T>
IB_INLINE Vector<T> full_log(Vector<T> x) {
  constexpr T kLogBoost = T(69.31471805599453);  // −ln kTiny
  return log(x < kTiny<T> ? x * (1 / kTiny<T>) : x) -
         (x < kTiny<T> ? splat(kLogBoost) : Vector<T>{});
}

// ln(value / total) where value > 0. For a tiny ratio it is a difference of logarithms.
template <class T>
IB_INLINE Vector<T> log_probability(Vector<T> value, Vector<T> total, Vector<T> log_total) {
  const Vector<T> probability = value / total;
  const auto tiny = probability < kTiny<T>;
  return full_log<T>(tiny ? value : probability) - (tiny ? log_total : Vector<T>{});
}

// The row's sum and least entry. Throws BadEntries unless it can be scaled to a distribution.
template <class T>
IB_INLINE SumAndMin checked_row(const T* row, Index k) {
  const SumAndMin found = sum_and_min(row, k);
  if (!(found.least >= 0 && found.sum > 0 && T(found.sum) < T(kInfinity))) throw BadEntries{};
  return found;
}

}  // namespace ib::IB_ISA
