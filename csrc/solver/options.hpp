// What the solver is asked, and the scalars that it answers with, on the CPU and the GPU alike.
#pragma once

#include "common/types.hpp"

namespace ib {

enum class SolverMethod {
  accelerated,  // the default solver (solver/path_solver.hpp), in float64
  textbook,     // plain sweeps in the tables' precision, from the path's start at each β
  expand,       // one float64 sweep, from a state of the default solver to its whole solution
};

struct SolverOptions {
  double alpha = 1;
  double tolerance = 0;  // on the objective's change in one sweep
  Index max_iter = 0;    // sweeps for one β
  Index max_clusters = 0;
  std::uint64_t seed = 0;
};

// What came of looking for a better set of clusters at one β.
enum class Optimality { unchecked, confirmed, improved };

// Stats travel as a row of doubles. Python names the columns from this list.
constexpr const char* kStatsNames[] = {"complexity", "relevance", "objective", "n_clusters",
                                       "n_iter",     "converged", "optimality"};
constexpr int kStatsColumns = sizeof kStatsNames / sizeof *kStatsNames;

struct Stats {
  double complexity = 0, relevance = 0, objective = 0;
  Index n_iter = 0;
  bool converged = false;
  Optimality optimality = Optimality::confirmed;

  // Completes a sweep of n clusters from H(Z) and H(Z|X), once `relevance` is set.
  IB_SHARED void count_sweep(Index n, double entropy, double conditional_entropy, double beta,
                             double alpha) {
    // Rounding alone can break 0 ≤ I(Y;Z) ≤ I(X;Z), and a lone cluster carries no information.
    complexity = n > 1 ? greater(entropy - conditional_entropy, 0.0) : 0.0;
    relevance = greater(lesser(relevance, complexity), 0.0);
    objective = complexity + (1 - alpha) * conditional_entropy - beta * relevance;
    ++n_iter;
  }

  // The textbook's rule for stopping, given the objective one sweep before.
  IB_SHARED bool ends_textbook(double before, const SolverOptions& options) {
    converged = greater(before - objective, objective - before) < options.tolerance;
    return converged || n_iter >= options.max_iter;
  }

  IB_SHARED void write(double* row, Index n_clusters) const {
    const double values[kStatsColumns] = {complexity,
                                          relevance,
                                          objective,
                                          double(n_clusters),
                                          double(n_iter),
                                          double(converged),
                                          double(int(optimality))};
    for (int i = 0; i < kStatsColumns; ++i) row[i] = values[i];
  }

  static IB_SHARED Stats read(const double* row) {
    return {row[0], row[1], row[2], /*n_iter=*/Index(row[4]), /*converged=*/row[5] != 0};
  }
};

}  // namespace ib
