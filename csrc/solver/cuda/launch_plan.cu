#include <chrono>
#include <memory>
#include <thread>

#include "solver/cuda/launch_plan.cuh"

namespace ib::cuda {
namespace {

// Calibrated on an H100. Work is counted in elementwise steps, each as costly as 32 multiply-adds.
constexpr Index kProductsPerStep = 32;
constexpr Index kLeastStepsPerThread = 16;  // fewer, and threads only wait at barriers
constexpr Index kMostStepsPerThread =
    256;  // more, and the teams' arrays crowd each other out of L2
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

Camp pitch_camp(const Call& call, const Workload& work, LaunchShape& shape) {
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
  const int neighbours = int(ceil_div(teams * blocks, gpu.multiprocessors));
  // The rest serves as the cache for the table and the threads' stacks.
  const int allowance = gpu.shared_bytes * 2 / 3 / neighbours - kStaticSharedBytes;

  Camp camp{};
  camp.blocks = blocks;
  camp.stage_bytes = int(round_up(stage_bytes(), 64));
  camp.works_in_shared = blocks == 1 && camp.stage_bytes + work.workspace_bytes <= allowance;
  const Index in_shared = camp.works_in_shared ? work.workspace_bytes : 0;
  camp.bytes = round_up(camp.workspace_offset(threads) + work.workspace_bytes - in_shared, 256);
  shape = {unsigned(teams * blocks), threads, camp.stage_bytes + in_shared, blocks > 1};

  const Index cleared = 256 + (blocks > 1 ? round_up(teams * Camp::kCounterStride * 8, 256) : 0);
  char* const memory = call.allocate(cleared + teams * camp.bytes);
  fill_zero(call.stream, memory, cleared);
  // Until the caller's earlier work is done this memory is not ours, and await_crews writes to it.
  check(cudaStreamSynchronize(static_cast<cudaStream_t>(call.stream.handle)));
  camp.signals = reinterpret_cast<Signals*>(memory);
  camp.counters = reinterpret_cast<Index*>(memory + 256);
  camp.memory = memory + cleared;
  return camp;
}

Signals await_crews(const Call& call, Signals* signals) {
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
