// The textbook iteration for few clusters and few columns, with nothing but the table in memory.
#pragma once

#include "solver/cuda/solver.hpp"

namespace ib::cuda {

inline bool can_reside(Index n_clusters, Index n_y) {
  return n_clusters <= 64 && n_y <= (n_clusters > 32 ? 32 : 64);
}

// Iterates each of the job's β from its table's state in `first`, n clusters each, and writes the
// job's figures and states, in the order of the β.
template <class T>
void iterate_resident(const Call& call, const SolverJob<T>& job, Index n, const double* first);

}  // namespace ib::cuda
