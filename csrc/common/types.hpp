// Types and small helpers shared by the CPU and the GPU.
#pragma once

#include <cstddef>
#include <cstdint>

#ifdef __CUDACC__
#define IB_SHARED __host__ __device__
// For a large step with several callers, which nvcc would otherwise copy into each.
#define IB_STEP __host__ __device__ __noinline__
#else
#define IB_SHARED
#define IB_STEP
#endif
#define IB_INLINE inline __attribute__((always_inline))

namespace ib {

using Index = std::int64_t;

constexpr double kInfinity = __builtin_huge_val();

// An entry is negative or not finite, or a whole table or row that must have mass has none.
struct BadEntries {};

template <class T>
IB_SHARED IB_INLINE constexpr T lesser(T a, T b) {
  return a < b ? a : b;
}

template <class T>
IB_SHARED IB_INLINE constexpr T greater(T a, T b) {
  return a > b ? a : b;
}

// `test ? yes : no` for scalars or vectors. The GPU's vectors cannot overload the operator.
template <class Test, class V>
IB_SHARED IB_INLINE V pick(Test test, V yes, V no) {
  return test ? yes : no;
}

// max(value, bound) and min(value, bound) for a scalar or a vector.
template <class V, class T>
IB_SHARED IB_INLINE V at_least(V value, T bound) {
  return pick(value > bound, value, bound + V{});
}
template <class V, class T>
IB_SHARED IB_INLINE V at_most(V value, T bound) {
  return pick(value < bound, value, bound + V{});
}

template <class To, class From>
IB_SHARED IB_INLINE To bit_cast(From from) {
  return __builtin_bit_cast(To, from);
}

IB_SHARED IB_INLINE constexpr Index ceil_div(Index n, Index step) { return (n + step - 1) / step; }
IB_SHARED IB_INLINE constexpr Index round_up(Index n, Index step) {
  return ceil_div(n, step) * step;
}

// A counter-based generator (the SplitMix64 finaliser): any thread can draw any number.
IB_SHARED IB_INLINE constexpr std::uint64_t random_bits(std::uint64_t seed, std::uint64_t counter) {
  std::uint64_t bits = seed * 0xd1342543de82ef95ULL + (counter + 1) * 0x9e3779b97f4a7c15ULL;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9ULL;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebULL;
  return bits ^ (bits >> 31);
}

// Uniform on (0, 1).
IB_SHARED IB_INLINE constexpr double random_unit(std::uint64_t seed, std::uint64_t counter) {
  return (double(random_bits(seed, counter) >> 12) + 0.5) * 0x1p-52;
}

// A row-major view. It owns nothing.
template <class T>
struct Matrix {
  T* data = nullptr;
  Index stride = 0;

  IB_SHARED IB_INLINE T* operator[](Index row) const { return data + row * stride; }
  IB_SHARED IB_INLINE Matrix from(Index row, Index column = 0) const {
    return {data + row * stride + column, stride};
  }
};

}  // namespace ib
