// Running a kernel of teams: their size, their memory, and the wait for them.
#pragma once

#include "common/cuda/launch.cuh"
#include "solver/cuda/team.cuh"

namespace ib::cuda {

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
  return {tasks, round_up(tables.n_x, kPad), round_up(tables.n_y, kPad), clusters, workspace_bytes};
}

// Plans the launch, and takes and clears the memory that it needs.
Camp pitch_camp(const Call& call, const Workload& work, LaunchShape& shape);

// Waits for the stream, passing on progress and Ctrl-C.
Signals await_crews(const Call& call, Signals* signals);

template <class Job>
Signals run_teams(const Call& call, void (*kernel)(Camp, Job), const Workload& work,
                  const Job& job) {
  LaunchShape shape{};
  const Camp camp = pitch_camp(call, work, shape);
  launch(call.stream, kernel, shape, camp, job);
  return await_crews(call, camp.signals);
}

}  // namespace ib::cuda
