// The textbook iteration, to convergence inside one kernel.
#include "solver/cuda/launch_plan.cuh"
#include "solver/cuda/paths.cuh"
#include "solver/cuda/register_sweeps.hpp"

namespace ib::cuda {
namespace {

template <class T>
using Textbook = Clusters<Team, T, false>;

template <class T>
IB_SHARED Index capacity(const SolverJob<T>& job) {
  return job.widest_start ? job.widest_start : job.options.max_clusters;
}

// The encoder and marginal start as zeros, so empty clusters need only their decoder, p(y).
template <class T>
__device__ void write_solution(Textbook<T>& clusters, const SolverJob<T>& job, Index point) {
  const Index n_x = job.tables.n_x, n_y = job.tables.n_y, width = job.width, n = clusters.n;
  const Matrix<T> decoder{job.decoders + point * width * n_y, n_y};
  clusters.write_solution(Matrix<T>{job.encoders + point * n_x * width, width}, decoder,
                          job.marginals + point * width);
  clusters.team.rows(width - n, n_y, [&](Index z, const Lanes& lanes) {
    lanes.each_scalar(n_y, [&](Index y) { decoder[n + z][y] = clusters.table.py[y]; });
  });
}

// With max_iter = 0 the result is the start's state. `stats` may be null. If `resume` is set, it
// replaces the starts with one state for each path.
template <class T>
struct TextbookJob : SolverJob<T> {
  const double* resume = nullptr;
};

template <class T>
__global__ void __launch_bounds__(kMostThreads, 1)
    run_textbook(LaunchPlan plan, const __grid_constant__ TextbookJob<T> job) {
  Team::initialise(plan);
  Team team;
  team.take_tasks(job.n_paths, [&](Index point) {
    const Path path = job.paths[point];
    const Index most = capacity(job), width = job.tables.n_y + 1;
    Arena arena = Team::workspace();
    Textbook<T> clusters(team, DeviceTable<T>::open(job.tables, path.table), arena, most);
    if (job.resume) {
      clusters.start_from_state(most, Matrix<const double>{job.resume, width}.from(point * most));
    } else if (!start(clusters, job, path)) {
      clusters.start_at_random(most, job.options.seed);
    }
    if (job.options.max_iter) {
      clusters.iterate(job.betas[point], job.options);
    } else {
      clusters.keep_order();
    }
    if (job.stats && Team::rank() == 0)
      report(job, point, clusters.stats, clusters.n, point * most);
    if (job.states) write_state(clusters, job, point * most);
    if (job.encoders) write_solution(clusters, job, point);
  });
}

template <class T>
void run(const Call& call, const TextbookJob<T>& job) {
  const Index n = capacity(job), bytes = measure<Textbook<T>>(job.tables, n);
  run_teams(call, run_textbook<T>, workload(job.tables, job.n_paths, n, bytes), job);
}

}  // namespace

template <class T>
void iterate(const Call& call, const SolverJob<T>& job) {
  const Index n = capacity(job);
  if (job.starts_are_states || job.options.max_iter < 2 || !fits_in_registers(n, job.tables.n_y))
    return run<T>(call, {job});

  // Register sweeps only take a state to a state. The general kernel makes the first from the
  // start, and turns the last into the solution.
  const auto room_for = [&](Index count) {
    return reinterpret_cast<double*>(
        call.allocate(count * n * (job.tables.n_y + 1) * sizeof(double)));
  };
  TextbookJob<T> opening{job}, closing{job};
  opening.n_paths = job.tables.count, opening.options.max_iter = 0;
  opening.states = room_for(opening.n_paths), opening.stats = nullptr, opening.encoders = nullptr;
  run(call, opening);
  SolverJob<T> middle = job;
  if (!job.states) middle.states = room_for(job.n_paths);
  iterate_in_registers(call, middle, n, opening.states);
  closing.resume = middle.states, closing.options.max_iter = 1, closing.stats = nullptr;
  if (job.encoders) run(call, closing);
}

template void iterate(const Call&, const SolverJob<float>&);
template void iterate(const Call&, const SolverJob<double>&);

}  // namespace ib::cuda
