// Running a kernel of teams: their size, their memory, and the wait for them.
#pragma once

#include "common/cuda/launch.cuh"
#include "solver/cuda/team.cuh"

namespace ib::cuda {

// Most steps work on no more clusters or candidates than this, however many there is room for.
constexpr Index kUsualClusters = 128;

struct Workload {
  Index tasks;
  Index wide_x, wide_y;
  Index clusters;  // in a usual step
  Index workspace_bytes;
  Index most_teams = tasks;
  int most_threads = kMostThreads;      // in a block
  int resident_threads = kMostThreads;  // on a multiprocessor
  int (*stage_bytes)(int threads) = nullptr;
};

// The bytes that a Worker(team, table, arena, arguments...) takes from its arena.
template <class Worker, class T, class... Arguments>
Index measure(const Tables<T>& tables, const Arguments&... arguments) {
  Team team;
  Arena arena;
  Worker(team, DeviceTable<T>(tables, 0), arena, arguments...);
  return arena.bytes;
}

template <class T>
Workload workload(const Tables<T>& tables, Index tasks, Index clusters, Index workspace_bytes) {
  return {tasks, round_up(tables.n_x, kTensorCorePadding), round_up(tables.n_y, kTensorCorePadding),
          clusters, workspace_bytes};
}

// Plans the launch, and takes and clears the memory that it needs.
LaunchPlan plan_launch(const Call& call, const Workload& work, LaunchShape& shape);

// Waits for the stream, passing on progress and Ctrl-C.
Signals wait_for_teams(const Call& call, Signals* signals);

template <class Job>
Signals run_teams(const Call& call, void (*kernel)(LaunchPlan, Job), const Workload& work,
                  const Job& job) {
  LaunchShape shape{};
  const LaunchPlan plan = plan_launch(call, work, shape);
  launch(call.stream, kernel, shape, plan, job);
  return wait_for_teams(call, plan.signals);
}

}  // namespace ib::cuda
