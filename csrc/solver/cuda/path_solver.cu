// The default solver. A team follows a whole path inside one kernel.
#include "solver/path_solver.hpp"

#include "solver/cuda/launch_plan.cuh"
#include "solver/cuda/paths.cuh"

namespace ib::cuda {
namespace {

// A kernel cannot allocate, so its solver has all the room that it could need.
IB_SHARED Index full_capacity(const SolverJob<double>& job, Index n_start) {
  return greater(solver_capacity(job.tables.n_x, job.options.max_clusters), n_start);
}

__global__ void __launch_bounds__(kMostThreads, 1)
    run_path_solver(LaunchPlan plan, const __grid_constant__ SolverJob<double> job) {
  Team::initialise(plan);
  Team team;
  team.take_tasks(job.n_paths, [&](Index task) {
    const Path path = job.paths[task];
    Arena arena = Team::workspace();
    PathSolver<Team> solver(team, DeviceTable<double>::open(job.tables, path.table), arena,
                            job.options, full_capacity(job, path.n_start));
    if (start(solver.clusters, job, path)) solver.keep_start();
    for (Index point = path.first; point < path.first + path.count; ++point) {
      solver.solve(job.betas[point], point + 1 < path.first + path.count);
      const auto n = static_cast<unsigned long long>(solver.clusters.n);
      const Index row = team.share([&] { return atomicAdd(&Team::signals().state_rows, n); });
      if (Team::rank() == 0) report(job, point, solver.clusters.stats, n, row);
      write_state(solver.clusters, job, row);
    }
  });
}

}  // namespace

void solve_accelerated(const Call& call, const SolverJob<double>& job) {
  const Index most = solver_capacity(job.tables.n_x, job.options.max_clusters);
  const Index bytes =
      measure<PathSolver<Team>>(job.tables, job.options, full_capacity(job, job.widest_start));
  Workload work = workload(job.tables, job.n_paths, lesser<Index>(most, kUsualClusters), bytes);
  // The runs of a curve differ much in cost. Fewer, larger teams shorten the longest, and take the
  // rest from the queue.
  if (job.tables.count == 1 && job.tables.n_x * job.tables.n_y >= kLargeTable)
    work.most_teams = lesser(work.tasks, ceil_div(limits(call.stream).multiprocessors, 3));
  run_teams(call, run_path_solver, work, job);
}

}  // namespace ib::cuda
