// A few neighbouring entries that one thread handles as a vector. The compiler cannot move a load
// above an earlier store, and works through one long formula before the next, so this is what keeps
// several loads, and several logarithms, in flight.
#pragma once

#include <type_traits>

#include "common/exp_log.hpp"

namespace ib::cuda {

template <class T, int N>
struct alignas(lesser<int>((N & -N) * sizeof(T), 16)) Pack {
  T at[N];
};

// The index of a Pack in a Span.
template <int N>
struct PackIndex {
  Index first;

  template <class T>
  __device__ __forceinline__ Pack<T, N>& in(T* data) const {
    return *reinterpret_cast<Pack<T, N>*>(data + first);
  }
};

// The Pack of f(0), f(1), ...
template <int N, class F>
__device__ __forceinline__ auto make_pack(const F& f) {
  Pack<decltype(f(0)), N> result;
#pragma unroll
  for (int i = 0; i < N; ++i) result.at[i] = f(i);
  return result;
}

template <class T, class F>
__device__ __forceinline__ T each_entry(T value, const F& f) {
  return f(value);
}
template <class T, int N, class F>
__device__ __forceinline__ Pack<T, N> each_entry(Pack<T, N> value, const F& f) {
  return make_pack<N>([&](int i) { return f(value.at[i]); });
}

template <class T, class Combine>
__device__ __forceinline__ double fold_entries(T value, Combine) {
  return double(value);
}
template <class T, int N, class Combine>
__device__ __forceinline__ double fold_entries(Pack<T, N> value, Combine combine) {
  T total = value.at[0];
#pragma unroll
  for (int i = 1; i < N; ++i) total = combine(total, value.at[i]);
  return total;
}

template <class T, int N>
__device__ __forceinline__ Pack<T, N> pick(Pack<bool, N> test, Pack<T, N> yes, Pack<T, N> no) {
  return make_pack<N>([&](int i) { return test.at[i] ? yes.at[i] : no.at[i]; });
}

template <class T, int N>
__device__ __forceinline__ Pack<T, N> quotient(Pack<T, N> a, Pack<T, N> b) {
  return make_pack<N>([&](int i) { return elementary::quotient(a.at[i], b.at[i]); });
}

#define IB_PACK_OPERATOR(op)                                                           \
  template <class T, int N>                                                            \
  __device__ __forceinline__ auto operator op(Pack<T, N> a, Pack<T, N> b) {            \
    return make_pack<N>([&](int i) { return a.at[i] op b.at[i]; });                    \
  }                                                                                    \
  template <class T, int N>                                                            \
  __device__ __forceinline__ auto operator op(Pack<T, N> a, std::common_type_t<T> b) { \
    return make_pack<N>([&](int i) { return a.at[i] op b; });                          \
  }                                                                                    \
  template <class T, int N>                                                            \
  __device__ __forceinline__ auto operator op(std::common_type_t<T> a, Pack<T, N> b) { \
    return make_pack<N>([&](int i) { return a op b.at[i]; });                          \
  }
#define IB_PACK_ARITHMETIC(op)                                                   \
  IB_PACK_OPERATOR(op)                                                           \
  template <class T, int N, class Other>                                         \
  __device__ __forceinline__ Pack<T, N> operator op##=(Pack<T, N>& a, Other b) { \
    return a = a op b;                                                           \
  }

IB_PACK_ARITHMETIC(+)
IB_PACK_ARITHMETIC(-)
IB_PACK_ARITHMETIC(*)
IB_PACK_ARITHMETIC(/)
IB_PACK_OPERATOR(&)
IB_PACK_OPERATOR(|)
IB_PACK_OPERATOR(<<)
IB_PACK_OPERATOR(>>)
IB_PACK_OPERATOR(<)
IB_PACK_OPERATOR(>)
IB_PACK_OPERATOR(<=)
IB_PACK_OPERATOR(>=)
#undef IB_PACK_ARITHMETIC
#undef IB_PACK_OPERATOR

template <class T, int N>
__device__ __forceinline__ Pack<T, N> operator+(Pack<T, N> a) {
  return a;
}
template <class T, int N>
__device__ __forceinline__ Pack<T, N> operator-(Pack<T, N> a) {
  return each_entry(a, [](T value) { return -value; });
}

}  // namespace ib::cuda

template <class T, int N>
struct ib::elementary::Parts<ib::cuda::Pack<T, N>> {
  using Scalar = T;
  using Bits = cuda::Pack<typename Parts<T>::Bits, N>;
};
