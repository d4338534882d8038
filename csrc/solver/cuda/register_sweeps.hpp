// The textbook iteration for so few clusters and columns that a sweep fits in a warp's registers.
#pragma once

#include "solver/cuda/solver.hpp"

namespace ib::cuda {

inline bool fits_in_registers(Index n_clusters, Index n_y) {
  return n_clusters <= 64 && n_y <= (n_clusters > 32 ? 32 : 64);
}

// Iterates each of the job's β from its table's state in `first`, n clusters each, and writes the
// job's stats and states, in the order of the β.
template <class T>
void iterate_in_registers(const Call& call, const SolverJob<T>& job, Index n, const double* first);

}  // namespace ib::cuda
