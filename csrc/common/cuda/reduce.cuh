// Reductions across a warp and a block. The order is fixed, so results repeat exactly, and every
// thread gets the same bits.
#pragma once

#include "common/cuda/intrinsics.cuh"
#include "common/types.hpp"

namespace ib::cuda {

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = 0xffffffffu;

struct Sum {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
  // Never fused with a product before it, which would round differently in each lane.
  __device__ double operator()(double a, double b) const { return __dadd_rn(a, b); }
  __device__ float operator()(float a, float b) const { return __fadd_rn(a, b); }
};

struct Max {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return greater(a, b);
  }
};

struct Min {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return lesser(a, b);
  }
};

// Over every kStride-th lane of each aligned run of kWidth. The whole warp must call it.
template <int kWidth = kWarp, int kStride = 1, class T, class Combine>
__device__ __forceinline__ T warp_reduce(T value, Combine combine) {
#pragma unroll
  for (int step = kWidth / 2; step >= kStride; step /= 2)
    value = combine(value, __shfl_xor_sync(kAllLanes, value, step));
  return value;
}

// The whole block, a whole number of warps, must call it. It is also a barrier.
template <class T, class Combine>
__device__ T block_reduce(T value, Combine combine) {
  __shared__ T partial[kWarp];
  value = warp_reduce(value, combine);
  __syncthreads();
  if (threadIdx.x % kWarp == 0) partial[threadIdx.x / kWarp] = value;
  __syncthreads();
  value = partial[0];
  for (unsigned warp = 1; warp < blockDim.x / kWarp; ++warp) value = combine(value, partial[warp]);
  return value;
}

}  // namespace ib::cuda
