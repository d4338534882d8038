// The threads of one Team: a warp, a block, or several blocks with a common barrier.
//
// A launch holds several groups, which take tasks from a queue. What a group knows of itself is in
// shared memory, so the solver's many references to it cost nothing.
#pragma once

#include "common/cuda/lanes.cuh"
#include "solver/team.hpp"

namespace ib::cuda {

// The most threads in a block. With so few, each may use all 255 registers.
constexpr int kMostThreads = 256;
// Room for one partial result from each warp, where several share a sum.
constexpr Index kPartialBytesPerWarp = 32 * 32 * sizeof(double);

// What the groups and the host tell one another.
struct Signals {
  unsigned long long stop, done, next_task, state_rows, bad_entries;
};

// The same for every group of a launch.
struct LaunchPlan {
  int blocks;            // in a group
  int stage_bytes;       // of shared memory, for the kernel's own use
  bool works_in_shared;  // the workspace is in shared memory, after those bytes
  Index bytes;           // of `memory` that each group has
  char* memory;          // a group's: one double for each block, the partials, the workspace
  Index* counters;       // each group's barrier, kCounterStride apart
  Signals* signals;

  static constexpr int kCounterStride = 16;

  IB_SHARED Index partials_offset() const { return round_up(blocks * sizeof(double), 128); }
  IB_SHARED Index workspace_offset(int threads) const {
    return partials_offset() + blocks * (threads / kWarp) * kPartialBytesPerWarp;
  }
};

class ThreadGroup : public Loops<ThreadGroup, kPack> {
 public:
  // Every thread of the launch calls this first.
  static __device__ void initialise(const LaunchPlan& plan) {
    if (threadIdx.x == 0) {
      const unsigned group = blockIdx.x / plan.blocks;
      Index* const barrier = plan.counters + group * LaunchPlan::kCounterStride;
      own() = {plan, int(blockIdx.x % plan.blocks), plan.memory + group * plan.bytes, barrier, 0};
    }
    __syncthreads();
  }

  // Calls work(task) for tasks below n until the queue is empty or the call is stopped.
  template <class Work>
  __device__ __forceinline__ void take_tasks(Index n, const Work& work) const {
    const Index groups = gridDim.x / blocks();
    for (Index task = blockIdx.x / blocks(); task < n;) {
      work(task);
      if (groups >= n) return;
      task = share(
          [&] { return stopped() ? n : groups + Index(atomicAdd(&signals().next_task, 1ULL)); });
    }
  }

  // One thread calls f, and all receive its result.
  template <class F>
  __device__ __forceinline__ Index share(const F& f) const {
    return Index(max_scalar(1, [&](Index) { return f(); }));
  }

  static __device__ int blocks() { return own().plan.blocks; }
  static __device__ int block() { return own().block; }
  static __device__ int rank() { return block() * blockDim.x + threadIdx.x; }
  static __device__ int size() { return blocks() * blockDim.x; }
  static __device__ Signals& signals() { return *own().plan.signals; }
  static __device__ bool stopped() { return static_cast<volatile Signals&>(signals()).stop; }

  template <class T>
  static __device__ T* partials() {
    return reinterpret_cast<T*>(own().memory + own().plan.partials_offset());
  }

  static __device__ Arena workspace() {
    const LaunchPlan& plan = own().plan;
    const char* const start = plan.works_in_shared
                                  ? shared_memory<char>() + plan.stage_bytes
                                  : own().memory + plan.workspace_offset(blockDim.x);
    return {reinterpret_cast<std::uintptr_t>(start)};
  }

  static __device__ __forceinline__ void sync() {
    __syncthreads();
    if (blocks() > 1) sync_blocks();
  }
  static __device__ __forceinline__ void fence() { sync(); }

  // Also a barrier. There must be another between two calls.
  template <class Combine>
  static IB_DEVICE_CALL double reduce(double value) {
    value = block_reduce(value, Combine());
    const int count = blocks();
    if (count == 1) return value;
    double* const each_block = reinterpret_cast<double*>(own().memory);
    if (threadIdx.x == 0) each_block[block()] = value;
    sync_blocks();
    value = std::is_same_v<Combine, Sum> ? 0 : each_block[0];
    for (int i = threadIdx.x % kWarp; i < count; i += kWarp)
      value = Combine()(value, each_block[i]);
    return warp_reduce(value, Combine());
  }

  template <class F>
  __device__ __forceinline__ void rows(Index n, Index cost, const F& f) const {
    sync();
    const Lanes lanes(lanes_for(n, cost));
    const int shift = __ffs(lanes.size()) - 1, step = size() >> shift;
    // Consecutive warps' worth of rows go to different blocks, so that a few still spread out.
    const int run = greater(lanes.size(), +kWarp);
    const int first = (threadIdx.x & -run) * blocks() + block() * run + (threadIdx.x & (run - 1));
#pragma unroll 1
    for (Index row = first >> shift; row < n; row += step) f(row, lanes);
    sync();
  }

  // out = the sum of `parts` packed matrices of n by `width` in partials<T>(), in a fixed order.
  template <class T>
  static IB_DEVICE_CALL void add_partials(int parts, Index n, unsigned width, Matrix<T> out) {
    const T* const all = partials<T>();
    const Index count = n * width;
    ThreadGroup().rows(count, 1, [&](Index i, const Lanes& lanes) {
      double sum = 0;
#pragma unroll 4
      for (int part = lanes.rank(); part < parts; part += lanes.size())
        sum += all[part * count + i];
      sum = lanes.total(sum);
      if (lanes.rank() == 0) out[unsigned(i) / width][unsigned(i) % width] = T(sum);
    });
  }

  // Ends every thread of the group if the host has asked for that.
  __device__ void check() {
    if (++checks_ % 8 == 0 && share([] { return stopped(); })) end_thread();
  }

 private:
  struct State {
    LaunchPlan plan;
    int block;
    char* memory;
    Index* barrier;
    Index arrivals;
  };

  static __device__ State& own() {
    __shared__ State state;
    return state;
  }

  static IB_DEVICE_CALL void sync_blocks() {
    State& state = own();
    if (threadIdx.x == 0) arrive_and_wait(state.barrier, state.arrivals += state.plan.blocks);
    __syncthreads();
  }

  // As many lanes for a row as keep all threads busy, short of splitting a memory transaction.
  static __device__ int lanes_for(Index n, Index cost) {
    const int threads = size();
    if (cost >= 2048 && 4 * kWarp * n <= threads) return blockDim.x;
    if (kWarp * n <= threads || cost >= 256) return kWarp;
    return 16 * n <= threads ? 16 : 8 * n <= threads || cost > 32 ? 8 : 4;
  }

  unsigned checks_ = 0;
};

}  // namespace ib::cuda
