// The part of CUDA that the kernels use, for the host. With this included first, their files
// compile as plain C++ and they run, thread for thread, without a GPU.
//
// A block is a host thread and its threads are fibres, which switch only at barriers and warp
// operations. Each runs as far ahead of the others as it may, in an order that keeps reversing, so
// a missing barrier gives wrong numbers. Shared memory starts as NaN, asynchronous copies land as
// late as they may, and a barrier that some thread never reaches is an error.
#pragma once

#include <math.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <functional>
#include <tuple>

#define __host__
#define __device__
#define __global__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static thread_local
#define __CUDA_ARCH_LIST__
#define CUDART_VERSION 0

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};
struct alignas(16) float4 {
  float x, y, z, w;
};

inline thread_local dim3 threadIdx, blockIdx, blockDim, gridDim;

// The runtime.

enum cudaError_t {
  cudaSuccess,
  cudaErrorInvalidConfiguration,
  cudaErrorLaunchFailure,
  cudaErrorMemoryAllocation,
  cudaErrorNoKernelImageForDevice,
  cudaErrorInsufficientDriver,
  cudaErrorNotReady,
};
// Each attribute's value is its answer: a small GPU with the least shared memory of sm_80 and up.
enum cudaDeviceAttr {
  cudaDevAttrMultiProcessorCount = 3,
  cudaDevAttrMaxSharedMemoryPerBlockOptin = 99 << 10,
};
enum {
  cudaFuncAttributeMaxDynamicSharedMemorySize,
  cudaLaunchAttributeCooperative,
  cudaStreamNonBlocking,
  cudaMemcpyDefault,
};
using cudaStream_t = void*;

struct cudaLaunchAttribute {
  int id;
  struct {
    int cooperative;
  } val;
};
struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  std::size_t dynamicSmemBytes;
  cudaStream_t stream;
  cudaLaunchAttribute* attrs;
  unsigned numAttrs;
};

namespace emulation {

cudaError_t run(const cudaLaunchConfig_t& config, const std::function<void()>& kernel);
void* shared_memory();
void sync_block();
// Waits for the lanes of `mask`. The last to arrive calls `finish` with every lane's `mine`.
void meet(unsigned mask, void* mine, void (*finish)(void* const* lanes, unsigned mask));
void copy_async(void* to, const void* from);
void commit_copies();
void await_copies(int pending);

inline int lane() { return threadIdx.x % 32; }

template <class Visit>
void each_lane(unsigned mask, Visit visit) {
  for (; mask; mask &= mask - 1) visit(__builtin_ctz(mask));
}

template <class T>
T shuffle(unsigned mask, T value, int source) {
  struct Slot {
    T given;
    int source;
    T taken;
  } mine{value, source, value};
  meet(mask, &mine, [](void* const* lanes, unsigned mask) {
    each_lane(mask, [&](int lane) {
      Slot& slot = *static_cast<Slot*>(lanes[lane]);
      if (mask >> slot.source & 1) slot.taken = static_cast<Slot*>(lanes[slot.source])->given;
    });
  });
  return mine.taken;
}

// The bitwise or of the lanes' words.
inline unsigned gather_bits(unsigned mask, unsigned word) {
  meet(mask, &word, [](void* const* lanes, unsigned mask) {
    unsigned all = 0;
    each_lane(mask, [&](int i) { all |= *static_cast<unsigned*>(lanes[i]); });
    each_lane(mask, [&](int i) { *static_cast<unsigned*>(lanes[i]) = all; });
  });
  return word;
}

template <class T, class Update>
T atomically(T* address, Update update) {
  T old = *address, fresh;
  do fresh = update(old);
  while (!__atomic_compare_exchange(address, &old, &fresh, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST));
  return old;
}

template <class To, class From>
To bits(From value) {
  To result;
  std::memcpy(&result, &value, sizeof result);
  return result;
}

}  // namespace emulation

inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline const char* cudaGetErrorString(cudaError_t status) {
  return status == cudaErrorLaunchFailure ? "threads wait at a barrier that others never reach"
                                          : "invalid launch configuration";
}
inline cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSuccess; }
inline cudaError_t cudaSetDevice(int) { return cudaSuccess; }
inline cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  return *value = attribute, cudaSuccess;
}
inline cudaError_t cudaFuncSetAttribute(const void*, int, int) { return cudaSuccess; }
template <class Kernel>
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Kernel, int, std::size_t) {
  return *blocks = 1, cudaSuccess;
}
inline cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  return *free = *total = std::size_t(1) << 30, cudaSuccess;
}
// A launch returns when its kernel has ended, so streams are always idle.
inline cudaError_t cudaStreamCreateWithFlags(cudaStream_t*, int) { return cudaSuccess; }
inline cudaError_t cudaStreamQuery(cudaStream_t) { return cudaSuccess; }
inline cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }
inline cudaError_t cudaStreamDestroy(cudaStream_t) { return cudaSuccess; }
inline cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t size, int,
                                   cudaStream_t) {
  return std::memcpy(to, from, size), cudaSuccess;
}
inline cudaError_t cudaMemsetAsync(void* data, int byte, std::size_t size, cudaStream_t) {
  if (size) std::memset(data, byte, size);
  return cudaSuccess;
}
template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               const Arguments&... arguments) {
  const std::tuple<Parameters...> values(arguments...);
  return emulation::run(*config, [&] { std::apply(kernel, values); });
}

// Barriers, warp operations and atomics.

inline void __syncthreads() { emulation::sync_block(); }
inline void __syncwarp(unsigned mask = ~0u) { emulation::meet(mask, nullptr, nullptr); }

template <class T>
T __shfl_sync(unsigned mask, T value, int source, int width = 32) {
  return emulation::shuffle(mask, value, (emulation::lane() & -width) + (source & (width - 1)));
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int step) {
  return emulation::shuffle(mask, value, emulation::lane() ^ step);
}
inline unsigned __ballot_sync(unsigned mask, int vote) {
  return emulation::gather_bits(mask, unsigned(vote != 0) << emulation::lane());
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }

template <class T, class U>
T atomicAdd(T* address, U value) {
  return emulation::atomically(address, [=](T old) { return T(old + value); });
}
template <class T>
T atomicCAS(T* address, T expected, T value) {
  return emulation::atomically(address, [=](T old) { return old == expected ? value : old; });
}
template <class T, class U>
T atomicOr(T* address, U value) {
  return emulation::atomically(address, [=](T old) { return T(old | value); });
}

// Arithmetic.

using std::max, std::min;
template <class T>
T __ldg(const T* address) {
  return *address;
}
inline int __popc(unsigned word) { return __builtin_popcount(word); }
inline unsigned __funnelshift_l(unsigned low, unsigned high, int shift) {
  return unsigned((std::uint64_t(high) << 32 | low) << (shift & 31) >> 32);
}
inline int __ffs(int word) { return __builtin_ffs(word); }
inline double __dadd_rn(double a, double b) { return a + b; }
inline float __fadd_rn(float a, float b) { return a + b; }
inline unsigned __float_as_uint(float value) { return emulation::bits<unsigned>(value); }
inline int __double2hiint(double value) { return int(emulation::bits<long long>(value) >> 32); }
inline int __double2loint(double value) { return int(emulation::bits<long long>(value)); }
inline double __hiloint2double(int high, int low) {
  return emulation::bits<double>(std::uint64_t(unsigned(high)) << 32 | unsigned(low));
}

// The twins of csrc/common/cuda/intrinsics.cuh.
namespace ib::cuda {

template <class T>
T* shared_memory() {
  return static_cast<T*>(emulation::shared_memory());
}
using emulation::copy_async;
struct Halves {
  _Float16 low, high;
  static Halves of(float a, float b) { return {_Float16(a), _Float16(b)}; }
  float larger() const { return std::max<float>(low, high); }
};
inline Halves farther(Halves most, Halves a, Halves b) {
  const auto one = [](float m, float x, float y) { return std::max(m, fabsf(x - y)); };
  return Halves::of(one(most.low, a.low, b.low), one(most.high, a.high, b.high));
}
using emulation::commit_copies;
template <int kPending>
void await_copies() {
  emulation::await_copies(kPending);
}
void arrive_and_wait(std::int64_t* counter, std::int64_t target);
void end_thread();
template <class Function>
Function* with_all_registers(Function* function) {
  return function;
}
template <class T>
void warp_product(T (&c)[4], const T (&a)[4], const T (&b)[2]);

}  // namespace ib::cuda
