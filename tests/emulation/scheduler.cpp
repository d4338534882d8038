// Runs an emulated grid: a host thread for each block, and a fibre for each thread. See cuda.hpp.
#include <setjmp.h>
#include <ucontext.h>

#include <atomic>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace emulation {
namespace {

constexpr std::size_t kStackBytes = 128 << 10;

struct Copy {
  static constexpr int kBytes = 16;

  void* to;
  const void* from;
  int group;
};

struct Fibre {
  jmp_buf state, ending;
  std::unique_ptr<char[]> stack;
  std::deque<Copy> copies;
  int groups = 0;
};

struct Warp {
  unsigned alive = 0, waiting = 0;
  unsigned masks[32];
  void* slots[32];
};

struct Block {
  std::deque<Fibre> fibres;
  std::vector<Warp> warps;
  std::vector<int> ready, waiting;
  std::vector<float4> shared;
  jmp_buf home;
  const std::function<void()>* kernel = nullptr;
  std::size_t alive = 0;
  bool reversed = false;
};

thread_local Block block;

void fibre_main();

// swapcontext would make a system call at every switch, so contexts only start the fibres.
__attribute__((noinline)) void run_next(jmp_buf save) {
  Block& self = block;
  if (_setjmp(save)) return;
  if (self.ready.empty()) _longjmp(self.home, 1);
  threadIdx.x = self.ready.back();
  self.ready.pop_back();
  Fibre& next = self.fibres[threadIdx.x];
  if (next.stack) _longjmp(next.state, 1);
  next.stack.reset(new char[kStackBytes]);
  ucontext_t start;
  getcontext(&start);
  // Staggered, or the tops of all stacks would fall in one cache set.
  start.uc_stack.ss_size = kStackBytes - threadIdx.x % 64 * 320;
  start.uc_stack.ss_sp = next.stack.get();
  start.uc_link = nullptr;
  makecontext(&start, fibre_main, 0);
  setcontext(&start);
}

void pause() { run_next(block.fibres[threadIdx.x].state); }

void release_block() {
  Block& self = block;
  self.ready.swap(self.waiting);
  std::sort(self.ready.begin(), self.ready.end());
  if ((self.reversed ^= true)) std::reverse(self.ready.begin(), self.ready.end());
}

void fibre_main() {
  for (;; pause()) {
    if (!_setjmp(block.fibres[threadIdx.x].ending)) (*block.kernel)();
    block.warps[threadIdx.x / 32].alive &= ~(1u << lane());
    block.fibres[threadIdx.x].copies.clear();
    if (--block.alive == block.waiting.size()) release_block();
  }
}

bool run_block(const cudaLaunchConfig_t& config, const std::function<void()>& kernel,
               std::size_t index) {
  Block& self = block;
  gridDim = config.gridDim;
  blockDim = config.blockDim;
  blockIdx = dim3(index % gridDim.x, index / gridDim.x % gridDim.y, index / gridDim.x / gridDim.y);
  threadIdx = dim3(0, 0, 0);
  self.kernel = &kernel;
  self.alive = blockDim.x;
  self.shared = std::vector<float4>((config.dynamicSmemBytes + 15) / 16);
  std::memset(self.shared.data(), 0xff, config.dynamicSmemBytes);
  if (self.fibres.size() < blockDim.x) self.fibres.resize(blockDim.x);
  self.warps.assign((blockDim.x + 31) / 32, {});
  for (unsigned thread = 0; thread < blockDim.x; ++thread) {
    self.warps[thread / 32].alive |= 1u << thread % 32;
    self.waiting.push_back(thread);
  }
  release_block();
  run_next(self.home);
  if (self.alive == 0) return true;
  self = {};
  return false;
}

}  // namespace

cudaError_t run(const cudaLaunchConfig_t& config, const std::function<void()>& kernel) {
  const dim3 grid = config.gridDim;
  const std::size_t blocks = std::size_t(grid.x) * grid.y * grid.z;
  const bool cooperative = config.numAttrs;
  if (config.blockDim.x - 1 >= 1024 || grid.x >> 31 || grid.y >> 16 || grid.z >> 16 ||
      config.dynamicSmemBytes > cudaDevAttrMaxSharedMemoryPerBlockOptin ||
      (cooperative && blocks > cudaDevAttrMultiProcessorCount))
    return cudaErrorInvalidConfiguration;
  std::atomic<bool> finished = true;
  if (cooperative) {
    std::vector<std::thread> threads;
    for (std::size_t index = 0; index < blocks; ++index)
      threads.emplace_back([&, index] {
        if (!run_block(config, kernel, index)) finished = false;
      });
    for (auto& thread : threads) thread.join();
  } else {
    for (std::size_t index = blocks; index-- && finished;)
      finished = run_block(config, kernel, index);
  }
  return finished ? cudaSuccess : cudaErrorLaunchFailure;
}

void* shared_memory() { return block.shared.data(); }

void sync_block() {
  Block& self = block;
  self.waiting.push_back(threadIdx.x);
  if (self.waiting.size() == self.alive) release_block();
  pause();
}

void meet(unsigned mask, void* mine, void (*finish)(void* const*, unsigned)) {
  Block& self = block;
  const int first = threadIdx.x - lane();
  Warp& warp = self.warps[first / 32];
  warp.slots[lane()] = mine;
  warp.masks[lane()] = mask;
  warp.waiting |= 1u << lane();
  const unsigned needed = mask & warp.alive;
  bool complete = (warp.waiting & needed) == needed;
  if (complete) each_lane(needed, [&](int other) { complete &= warp.masks[other] == mask; });
  if (complete) {
    if (finish) finish(warp.slots, needed);
    warp.waiting &= ~needed;
    each_lane(needed, [&](int other) { self.ready.push_back(first + other); });
    if (self.reversed)
      std::reverse(self.ready.end() - __builtin_popcount(needed), self.ready.end());
  }
  pause();
}

void copy_async(void* to, const void* from) {
  if ((std::uintptr_t(to) | std::uintptr_t(from)) % Copy::kBytes) {
    std::fputs("copy_async: misaligned address\n", stderr);
    std::abort();
  }
  Fibre& fibre = block.fibres[threadIdx.x];
  std::memset(to, 0xff, Copy::kBytes);
  fibre.copies.push_back({to, from, fibre.groups});
}

void commit_copies() { ++block.fibres[threadIdx.x].groups; }

void await_copies(int pending) {
  Fibre& fibre = block.fibres[threadIdx.x];
  for (; !fibre.copies.empty(); fibre.copies.pop_front()) {
    const Copy& copy = fibre.copies.front();
    if (copy.group >= fibre.groups - pending) break;
    std::memcpy(copy.to, copy.from, Copy::kBytes);
  }
}

}  // namespace emulation

namespace ib::cuda {

void arrive_and_wait(std::int64_t* counter, std::int64_t target) {
  static std::mutex mutex;
  static std::condition_variable arrival;
  std::unique_lock lock(mutex);
  if (++*counter >= target) arrival.notify_all();
  arrival.wait(lock, [&] { return *counter >= target; });
}

void end_thread() { _longjmp(emulation::block.fibres[threadIdx.x].ending, 1); }

template <class T>
void warp_product(T (&c)[4], const T (&a)[4], const T (&b)[2]) {
  struct Slot {
    T* c;
    const T *a, *b;
  } mine{c, a, b};
  emulation::meet(~0u, &mine, [](void* const* lanes, unsigned) {
    T left[16][8], right[8][8];
    for (int lane = 0; lane < 32; ++lane) {
      const Slot& slot = *static_cast<Slot*>(lanes[lane]);
      for (int i = 0; i < 4; ++i) left[lane / 4 + i % 2 * 8][lane % 4 + i / 2 * 4] = slot.a[i];
      for (int i = 0; i < 2; ++i) right[lane / 4][lane % 4 + i * 4] = slot.b[i];
    }
    for (int lane = 0; lane < 32; ++lane)
      for (int i = 0; i < 4; ++i) {
        T sum = 0;
        for (int k = 0; k < 8; ++k)
          sum += left[lane / 4 + i / 2 * 8][k] * right[lane % 4 * 2 + i % 2][k];
        static_cast<Slot*>(lanes[lane])->c[i] += sum;
      }
  });
}

template void warp_product(float (&)[4], const float (&)[4], const float (&)[2]);
template void warp_product(double (&)[4], const double (&)[4], const double (&)[2]);

}  // namespace ib::cuda
