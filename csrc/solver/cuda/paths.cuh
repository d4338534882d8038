// Reading a path's start and writing its results, for the default solver and the textbook alike.
#pragma once

#include "solver/cuda/team.cuh"

namespace ib::cuda {

// False if the path gives no start.
template <class Clusters, class T>
__device__ bool start(Clusters& clusters, const SolverJob<T>& job, const Path& path) {
  const Index n = path.n_start;
  const double* const given = job.starts + path.start;
  if (n && job.starts_are_states) {
    clusters.start_from_state(n, Matrix<const double>{given, job.tables.n_y + 1});
  } else if (n) {
    clusters.start_from_encoder(n, [=](Index x, Index z) { return given[x * n + z]; });
  }
  return n;
}

// One thread writes the stats at one β, whose state begins at `row`.
template <class T>
__device__ void report(const SolverJob<T>& job, Index point, const Stats& stats, Index n,
                       Index row) {
  double* const out = job.stats + point * (kStatsColumns + 1);
  stats.write(out, n);
  out[kStatsColumns] = double(row);
  atomicAdd(&Team::signals().done, 1ULL);
}

template <class Clusters, class T>
__device__ void write_state(Clusters& clusters, const SolverJob<T>& job, Index row) {
  clusters.write_state(Matrix<double>{job.states, job.tables.n_y + 1}.from(row));
}

}  // namespace ib::cuda
