// The vector type, in GCC and Clang vector extensions, at the width of the set being compiled.
// Arithmetic, comparisons and ?: work on it as on scalars.
#pragma once

#include "common/types.hpp"

#ifndef IB_ISA
#error "SIMD code belongs in a simd folder, which is compiled once per instruction set."
#endif

namespace ib::IB_ISA {

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64, kRegisters = 32;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32, kRegisters = 16;
#elif defined(__aarch64__)
constexpr int kVectorBytes = 16, kRegisters = 32;
#else
constexpr int kVectorBytes = 16, kRegisters = 16;
#endif

template <class T>
struct VectorOf {
  typedef T type __attribute__((vector_size(kVectorBytes)));
  typedef T unaligned __attribute__((vector_size(kVectorBytes), aligned(sizeof(T))));
};
template <class T>
using Vector = typename VectorOf<T>::type;
template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);

template <class T>
IB_INLINE Vector<T> load(const T* from) {
  return *reinterpret_cast<const typename VectorOf<T>::unaligned*>(from);
}

template <class T>
IB_INLINE void store(T* to, Vector<T> value) {
  *reinterpret_cast<typename VectorOf<T>::unaligned*>(to) = value;
}

template <class T>
IB_INLINE Vector<T> splat(T value) {
  return value - Vector<T>{};
}

template <class V>
IB_INLINE auto sum_lanes(V value) {
  auto total = value[0];
  for (unsigned lane = 1; lane < sizeof(V) / sizeof(total); ++lane) total += value[lane];
  return total;
}

}  // namespace ib::IB_ISA
