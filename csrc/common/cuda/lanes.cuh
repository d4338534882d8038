// A group of GPU threads that work on one row together, and its loops and sums. The group is a part
// of a warp, a warp, or a whole block.
#pragma once

#include "common/cuda/pack.cuh"
#include "common/cuda/reduce.cuh"

#define IB_DEVICE_CALL __device__ __attribute__((noinline))

namespace ib::cuda {

template <class Combine>
IB_DEVICE_CALL double reduce_block(double value) {
  return block_reduce(value, Combine());
}

// The loops of solver/team.hpp over Packs of N, for any Group with rank(), size(), sync() and
// reduce<Combine>(value). Its fence() brackets each loop.
template <class Group, int N>
struct Loops {
  template <class F>
  __device__ __forceinline__ void each(Index n, const F& f) const {
    each_scalar(n / N, packed(f));
  }
  template <class F>
  __device__ __forceinline__ double sum(Index n, const F& f) const {
    return sum_scalar(n / N, packed(f));
  }
  template <class F>
  __device__ __forceinline__ double max(Index n, const F& f) const {
    return max_scalar(n / N, packed(f));
  }

  template <class F>
  __device__ __forceinline__ void each_scalar(Index n, const F& f) const {
    stride(n, f);
    self().fence();
  }
  template <class F>
  __device__ __forceinline__ double sum_scalar(Index n, const F& f) const {
    return fold<Sum>(n, 0, f);
  }
  template <class F>
  __device__ __forceinline__ double max_scalar(Index n, const F& f) const {
    return fold<Max>(n, -kInfinity, f);
  }

  template <class F>
  __device__ __forceinline__ void once(const F& f) const {
    self().sync();
    if (self().rank() == 0) f();
    self().sync();
  }
  __device__ Pack<double, N> zero() const { return {}; }
  template <class V>
  __device__ __forceinline__ double total(V value) const {
    return self().template reduce<Sum>(fold_entries(value, Sum()));
  }
  __device__ Pack<double, N> position(PackIndex<N> index) const {
    return make_pack<N>([=](int i) { return double(index.first) + i; });
  }

 private:
  __device__ const Group& self() const { return static_cast<const Group&>(*this); }

  template <class F>
  static __device__ __forceinline__ auto packed(const F& f) {
    return [&](Index i) { return f(PackIndex<N>{N * i}); };
  }

  template <class F>
  __device__ __forceinline__ void stride(Index n, const F& f) const {
    self().fence();
    const int step = self().size();
#pragma unroll 1
    for (Index i = self().rank(); i < n; i += step) f(i);
  }

  template <class Combine, class F>
  __device__ __forceinline__ double fold(Index n, double value, const F& f) const {
    stride(n, [&](Index i) { value = Combine()(value, fold_entries(f(i), Combine())); });
    return self().template reduce<Combine>(value);
  }
};

// kWidth lanes of a warp, or if that is zero any power of two up to a warp, or the whole block.
template <int kWidth, int N>
struct LanesOf : Loops<LanesOf<kWidth, N>, N> {
  __device__ explicit LanesOf(int width = kWidth) : width_(width) {}

  __device__ int size() const { return kWidth ? kWidth : width_; }
  __device__ int rank() const { return threadIdx.x & (size() - 1); }
  __device__ void fence() const {}
  __device__ void sync() const {
    if (size() > kWarp) return __syncthreads();
    __syncwarp(mask());
  }

  template <class Combine>
  __device__ __forceinline__ double reduce(double value) const {
    if (size() > kWarp) return reduce_block<Combine>(value);
    const unsigned lanes = mask();
    for (int step = size() / 2; step; step /= 2)
      value = Combine()(value, __shfl_xor_sync(lanes, value, step));
    return value;
  }

 private:
  __device__ unsigned mask() const {
    return kAllLanes >> (kWarp - size()) << (threadIdx.x & (kWarp - size()));
  }

  int width_;
};

constexpr int kPack = 4;
using Lanes = LanesOf<0, kPack>;
using WarpLanes = LanesOf<kWarp, 2>;

}  // namespace ib::cuda
