// Chooses how many teams a launch has and how large they are, lays out their memory, and waits for
// them while watching for Ctrl-C.
#include <chrono>
#include <memory>
#include <thread>

#include "solver/cuda/launch_plan.cuh"

namespace ib::cuda {
namespace {

// Calibrated on an H100. Work is counted in elementwise steps, each as costly as 32 multiply-adds.
constexpr Index kProductsPerStep = 32;
constexpr Index kLeastStepsPerThread = 16;   // fewer, and threads only wait at barriers
constexpr Index kMostStepsPerThread = 256;   // more, and the teams' arrays no longer fit in L2
constexpr Index kLeastStepsPerBlock = 2048;  // of a team that meets in global memory
constexpr int kMemoryShare = 8;              // workspaces take at most 1/8 of the GPU's memory
constexpr int kStaticSharedBytes = 2048;     // of each block, with what the driver reserves

struct TeamSize {
  int threads, blocks;
};

// The GPU is shared out among the tasks, as far as each can use its part.
TeamSize choose_size(const Workload& work, Index most_teams, int multiprocessors) {
  const Index steps =
      work.clusters * (work.wide_x + work.wide_y) +
      greater<Index>(work.clusters, 16) * work.wide_x * work.wide_y / kProductsPerStep;
  const Index fair = Index(multiprocessors) * work.resident_threads / most_teams;
  const Index wanted =
      greater(lesser(fair, steps / kLeastStepsPerThread), steps / kMostStepsPerThread);
  int threads = kWarp;
  while (threads < work.most_threads && 2 * threads <= wanted) threads *= 2;
  if (threads < kMostThreads) return {threads, 1};
  const Index blocks = lesser(multiprocessors / most_teams, steps / kLeastStepsPerBlock);
  return {threads, int(greater<Index>(blocks, 1))};
}

}  // namespace

LaunchPlan plan_launch(const Call& call, const Workload& work, LaunchShape& shape) {
  const Limits& gpu = limits(call.stream);
  const Index affordable = gpu.memory_bytes / kMemoryShare / (work.workspace_bytes + 1);
  const Index most_teams = lesser(work.most_teams, greater<Index>(affordable, 1));
  TeamSize size = call.threads ? TeamSize{call.threads, lesser(call.blocks, gpu.multiprocessors)}
                               : choose_size(work, most_teams, gpu.multiprocessors);
  const auto stage_bytes = [&] { return work.stage_bytes ? work.stage_bytes(size.threads) : 0; };
  while (stage_bytes() + kStaticSharedBytes > gpu.shared_bytes) size.threads /= 2;
  const auto [threads, blocks] = size;
  // The blocks of a large team must all run at once, which is certain only for one on each.
  const Index together = blocks > 1 ? 1 : work.resident_threads / threads;
  const Index teams = lesser(most_teams, together * gpu.multiprocessors / blocks);
  const int blocks_together = int(ceil_div(teams * blocks, gpu.multiprocessors));
  // The rest serves as the cache for the table and the threads' stacks.
  const int allowance = gpu.shared_bytes * 2 / 3 / blocks_together - kStaticSharedBytes;

  constexpr Index kAlignment = 256;  // of each part of the memory; the first holds the Signals
  LaunchPlan plan{};
  plan.blocks = blocks;
  plan.stage_bytes = int(round_up(stage_bytes(), 64));
  plan.works_in_shared = blocks == 1 && plan.stage_bytes + work.workspace_bytes <= allowance;
  const Index in_shared = plan.works_in_shared ? work.workspace_bytes : 0;
  plan.bytes =
      round_up(plan.workspace_offset(threads) + work.workspace_bytes - in_shared, kAlignment);
  shape = {unsigned(teams * blocks), threads, plan.stage_bytes + in_shared, blocks > 1};

  const Index cleared =
      kAlignment +
      (blocks > 1 ? round_up(teams * LaunchPlan::kCounterStride * sizeof(Index), kAlignment) : 0);
  char* const memory = call.allocate(cleared + teams * plan.bytes);
  fill_zero(call.stream, memory, cleared);
  // Until the caller's earlier work is done this memory is not ours, and wait_for_teams writes to
  // it.
  check(cudaStreamSynchronize(static_cast<cudaStream_t>(call.stream.handle)));
  plan.signals = reinterpret_cast<Signals*>(memory);
  plan.counters = reinterpret_cast<Index*>(memory + kAlignment);
  plan.memory = memory + cleared;
  return plan;
}

Signals wait_for_teams(const Call& call, Signals* signals) {
  using Clock = std::chrono::steady_clock;
  using namespace std::chrono_literals;
  const auto stream = static_cast<cudaStream_t>(call.stream.handle);
  // A second stream's copies pass the running kernel.
  std::shared_ptr<void> side;
  Signals seen{};
  const auto start = Clock::now();
  for (auto next_report = start + 20ms; cudaStreamQuery(stream) == cudaErrorNotReady;) {
    const auto now = Clock::now();
    if (now > start + 5ms) std::this_thread::sleep_for(50us);
    if (now < next_report || seen.stop) continue;
    next_report = now + 20ms;
    if (!side) {
      cudaStream_t created = nullptr;
      check(cudaStreamCreateWithFlags(&created, cudaStreamNonBlocking));
      side.reset(created, cudaStreamDestroy);
    }
    const Stream beside{call.stream.device, side.get()};
    const auto before = seen.done;
    copy_and_wait(beside, &seen, signals, sizeof seen);
    call.context.advance(Index(seen.done - before));
    if (call.context.cancelled()) {
      seen.stop = 1;
      copy_and_wait(beside, &signals->stop, &seen.stop, sizeof seen.stop);
    }
  }
  call.context.check();
  copy_and_wait(call.stream, &seen, signals, sizeof seen);
  return seen;
}

}  // namespace ib::cuda
