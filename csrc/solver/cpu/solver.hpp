// The CPU's IB solver and onset, as the bindings and the C API call them.
#pragma once

#include "common/cpu/buffer.hpp"
#include "common/cpu/dispatch.hpp"
#include "common/cpu/thread_pool.hpp"
#include "solver/path_solver.hpp"

namespace ib {

// Limits and defaults that Python and the C API share. Past kMaxBeta, β times the rounding error of
// the relevance is more than 1e-3.
constexpr double kMaxBeta = 1e12;
constexpr Index kMaxSweeps = 20000;

// Small tables are polished further, since their sweeps cost next to nothing.
IB_INLINE double default_tolerance(Index n_x, Index n_y) {
  return lesser(1e-7, 1.5e-12 * double(n_x) * double(n_y));
}

// A stack of row-major tables of counts or, if `row_start` is set, one table in CSR form with no
// repeated entries.
template <class T>
struct Tables {
  const T* values = nullptr;
  Index count = 1, n_x = 0, n_y = 0;
  const Index* row_start = nullptr;
  const Index* column = nullptr;
};

// A run of β on one table. It may begin at an encoder (X by n_start) or a state (n_start by Y + 1).
struct Path {
  Index table = 0, first = 0, count = 1;
  const double* encoder = nullptr;
  const double* state = nullptr;
  Index n_start = 0;
};

// The result at one β: the state, or the solution in full.
template <class T>
struct Point {
  Stats stats;
  Index n_clusters = 0;
  runtime::Buffer<double> state;
  runtime::Buffer<T> encoder, decoder, marginal;
};

template <class T>
struct SolverJob {
  Tables<T> tables;
  const double* betas = nullptr;
  const Path* paths = nullptr;
  Index n_paths = 0;
  SolverOptions options;
  SolverMethod method = SolverMethod::accelerated;
  bool states_only = false;
  Point<T>* points = nullptr;  // one for each β
};

IB_PER_ISA(template <class T> void solve_paths(runtime::Context& context, const SolverJob<T>& job));

// The memory that one path works in, besides its table and results. `n_start` is as in a Path.
// The default solver begins with this much if it `grows`, as on the CPU, and else never needs more.
IB_PER_ISA(template <class T> double workspace_bytes(Index n_x, Index n_y, SolverMethod method,
                                                     Index max_clusters, Index n_start,
                                                     bool grows));

// `stats` has one entry for each table, and `r` one row.
IB_PER_ISA(template <class T> void find_onsets(runtime::Context& context, const Tables<T>& tables,
                                               const OnsetOptions& options, OnsetStats* stats,
                                               T* r));

// I(X;Y) of the first table.
IB_PER_ISA(template <class T>
           double table_information(runtime::Context& context, const Tables<T>& tables));

}  // namespace ib
