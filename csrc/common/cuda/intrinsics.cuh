// Everything that only nvcc can compile. tests/emulation/cuda.hpp has a twin of each function.
#pragma once

#ifdef __CUDACC__
#include <cuda_fp16.h>

#include "common/types.hpp"

namespace ib::cuda {

// The launch's dynamic shared memory, aligned to 16 bytes.
template <class T>
__device__ __forceinline__ T* shared_memory() {
  extern __shared__ __align__(16) unsigned char shared_bytes[];
  return reinterpret_cast<T*>(shared_bytes);
}

// Adds one to a counter in global memory, and waits until it reaches `target`. What the others
// wrote before they arrived is then visible. One thread of each block calls it, between barriers.
__device__ __forceinline__ void arrive_and_wait(Index* counter, Index target) {
  asm volatile("red.release.gpu.global.add.u64 [%0], 1;" ::"l"(counter) : "memory");
  Index seen;
  do asm volatile("ld.acquire.gpu.global.u64 %0, [%1];" : "=l"(seen) : "l"(counter) : "memory");
  while (seen < target);
}

__device__ __forceinline__ void end_thread() { asm volatile("exit;"); }

// Hides a function's address from the compiler. Called directly, a function gets only the registers
// that its callers leave free; called through this pointer, it saves theirs and may use all.
template <class Function>
__device__ __forceinline__ Function* with_all_registers(Function* function) {
  asm volatile("" : "+l"(function));
  return function;
}

// Starts a copy of 16 aligned bytes from global to shared memory.
__device__ __forceinline__ void copy_async(void* to, const void* from) {
  const unsigned address = unsigned(__cvta_generic_to_shared(to));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(from));
}

// Two half-precision numbers in one word.
struct Halves {
  __half2 pair;

  static __device__ __forceinline__ Halves of(float a, float b) {
    return {__floats2half2_rn(a, b)};
  }
  __device__ __forceinline__ float larger() const {
    return __half2float(__hmax(__low2half(pair), __high2half(pair)));
  }
};

// max(most, |a - b|) in each half.
__device__ __forceinline__ Halves farther(Halves most, Halves a, Halves b) {
  return {__hmax2(most.pair, __habs2(__hsub2(a.pair, b.pair)))};
}

// Closes this thread's group of copies.
__device__ __forceinline__ void commit_copies() { asm volatile("cp.async.commit_group;"); }

// Waits for all but this thread's latest kPending groups. Other threads' copies need a barrier too.
template <int kPending>
__device__ __forceinline__ void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

// C (16 by 8) += A (16 by 8) B (8 by 8) on the tensor cores, by a whole warp. With g = lane / 4 and
// t = lane % 4, a lane holds
//   a = A[g][t], A[g + 8][t], A[g][t + 4], A[g + 8][t + 4]
//   b = B[t][g], B[t + 4][g]
//   c = C[g][2t], C[g][2t + 1], C[g + 8][2t], C[g + 8][2t + 1]
__device__ __forceinline__ void warp_product(double (&c)[4], const double (&a)[4],
                                             const double (&b)[2]) {
#if __CUDA_ARCH__ >= 900
  asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
      "{%0,%1,%2,%3};"
      : "+d"(c[0]), "+d"(c[1]), "+d"(c[2]), "+d"(c[3])
      : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(b[0]), "d"(b[1]));
#else
#pragma unroll
  for (int i = 0; i < 4; ++i)
    asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
        : "+d"(c[i % 2 * 2]), "+d"(c[i % 2 * 2 + 1])
        : "d"(a[i]), "d"(b[i / 2]));
#endif
}

// The same in float32. The tensor cores keep 11 bits of an input, so each is split in two and the
// three larger products are taken. They also truncate their sums, so C is added outside them.
__device__ __forceinline__ void warp_product(float (&c)[4], const float (&a)[4],
                                             const float (&b)[2]) {
  const auto part = [](float value, bool low) {
    constexpr unsigned kKeptBits = 0xffffe000u, kHalfLastBit = 0x1000u;
    const unsigned high = (__float_as_uint(value) + kHalfLastBit) & kKeptBits;
    return low ? __float_as_uint(value - __uint_as_float(high)) : high;
  };
  float d[4] = {};
#pragma unroll
  for (int term = 0; term < 3; ++term)
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, "
        "{%8,%9}, {%0,%1,%2,%3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "r"(part(a[0], term == 0)), "r"(part(a[1], term == 0)), "r"(part(a[2], term == 0)),
          "r"(part(a[3], term == 0)), "r"(part(b[0], term == 1)), "r"(part(b[1], term == 1)));
#pragma unroll
  for (int i = 0; i < 4; ++i) c[i] += d[i];
}

}  // namespace ib::cuda
#endif
