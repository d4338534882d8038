// The GPU's IB solver and onset, as the bindings call them. Every pointer is to device memory.
#pragma once

#include <functional>

#include "common/cpu/thread_pool.hpp"
#include "common/cuda/stream.hpp"
#include "solver/iteration.hpp"
#include "solver/onset.hpp"

namespace ib::cuda {

// A call that waits for its kernel, so that Ctrl-C can stop it and progress be reported.
struct Call {
  Stream stream;
  runtime::Context& context;
  std::function<char*(Index bytes)> allocate;  // from the caller's framework, until the call ends
  int threads = 0, blocks = 0;                 // of each team; zeros choose by the work
};

// A stack of normalised tables, with X and Y padded to multiples of eight.
template <class T>
struct Tables {
  T* conditional;  // p(y|x)
  T* margins;      // for each table p(x), p(y) and 1 / p(y); they follow `conditional` in memory
  Index count, n_x, n_y;
};

// Fills `tables` from counts. False if an entry is negative or not finite, or a table has no mass.
template <class In, class T>
bool load_tables(const Call& call, const In* counts, const Tables<T>& tables);

// A run of β on one table, from n_start clusters at `start` in the job's starts.
struct Path {
  Index table, first, count, start, n_start;
};
// Python writes paths as rows of integers, and names the columns from this list.
constexpr const char* kPathNames[] = {"table", "first", "count", "start", "n_start"};

template <class T>
struct SolverJob {
  Tables<T> tables;
  const Path* paths;
  Index n_paths;
  const double* betas;
  const double* starts;  // encoders (X by n_start), or states (n_start by Y + 1)
  bool starts_are_states;
  Index widest_start;
  SolverOptions options;
  double* stats;  // for each β: kStatsColumns numbers, then its first row in `states`
  // The results are states, packed in any order, or else solutions `width` clusters wide.
  double* states;
  T *encoders, *decoders, *marginals;
  Index width;
};

// From this many entries a table's curve is cut into fewer runs, for fewer and larger teams.
constexpr Index kLargeTable = 1 << 16;

// The default solver, which gives states only.
void solve_accelerated(const Call& call, const SolverJob<double>& job);

// Textbook sweeps. Each path has one β, and the paths of one table share their start.
template <class T>
void iterate(const Call& call, const SolverJob<T>& job);

// `stats` and `r` have a row for each table.
void find_onsets(const Call& call, const Tables<double>& tables, const OnsetOptions& options,
                 double* stats, double* r);

// Textbook sweeps too large for one team: the caller multiplies, and these steps come between.
// Each table has `n_betas` problems of n clusters, side by side in every array.
template <class T>
struct MatmulSweep {
  Tables<T> tables;
  Index n_betas, n;
  const double* betas;
  SolverOptions options;
  T* encoder;                   // tables by X by (problems, n)
  T* joint;                     // (problems, n) by Y
  T *state, *next;              // the log-decoders like `joint`, then all log-weights
  double* conditional_entropy;  // problems by X: the terms of H(Z|X)
  double* cluster_sums;         // each cluster's weight and relevance
  double* stats;  // for each problem: kStatsColumns numbers, then whether it has ended
};

// From the sums Σ_y p(y|x) ℓ(z,y) in `encoder` to q(z|x).
template <class T>
void matmul_encode(Stream stream, const MatmulSweep<T>& sweep);

// From `joint` to `next` and, if `counts`, the stats. A problem that has ended keeps its state.
template <class T>
void matmul_decode(Stream stream, const MatmulSweep<T>& sweep, bool counts);

// The unnormalised encoder that Clusters::start_at_random draws.
void draw_encoder(Stream stream, double* out, Index size, std::uint64_t seed);

}  // namespace ib::cuda
