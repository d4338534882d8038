// A row of counts as a distribution: its check, and the logarithms of its shares.
#pragma once

#include "common/simd/packed_product.hpp"
#include "common/simd/math.hpp"

namespace ib::IB_ISA {

// Below this a share may lose digits to underflow.
template <class T>
constexpr T kFaint = T(0x1p-100);

// The logarithm of any positive number, subnormal ones included.
template <class T>
IB_INLINE Vector<T> full_log(Vector<T> x) {
  constexpr T kLogBoost = T(69.31471805599453);
  return log(x < kFaint<T> ? x * (1 / kFaint<T>) : x) -
         (x < kFaint<T> ? splat(kLogBoost) : Vector<T>{});
}

// ln(value / total) where value > 0. A faint share is a difference of logarithms instead.
template <class T>
IB_INLINE Vector<T> log_share(Vector<T> value, Vector<T> total, Vector<T> log_total) {
  const Vector<T> share = value / total;
  const auto faint = share < kFaint<T>;
  return full_log<T>(faint ? value : share) - (faint ? log_total : Vector<T>{});
}

template <class T>
IB_INLINE SumAndMin checked_row(const T* row, Index k) {
  const SumAndMin found = sum_and_min(row, k);
  if (!(found.least >= 0 && found.sum > 0 && T(found.sum) < T(kInfinity))) throw BadEntries{};
  return found;
}

}  // namespace ib::IB_ISA
