// The kernels for compiled callers, which reach them through capi.pxd and jit.py. Every argument is
// checked, nothing is thrown, and arrays are row-major and packed.
//
// capi.pxd repeats the structs and Status. jit.py passes the structs as tuples, so every field
// takes eight bytes. Callers' compiled code and Numba's caches depend on these layouts.
#pragma once

#include "information/samples.hpp"
#include "solver/cpu/solver.hpp"

namespace ib::api {

// A positive status comes with a result, and a negative one without.
enum Status : int {
  OK = 0,
  NOT_CONVERGED = 1,
  SATURATED = 2,
  REPEATED_ROWS = 3,
  INTERRUPTED = -1,
  OUT_OF_MEMORY = -2,
  INTERNAL_ERROR = -3,
  NULL_POINTER = -4,
  BAD_SHAPE = -5,
  BAD_ENTRIES = -6,
  BAD_BETA = -7,
  BAD_N_CLUSTERS = -8,
  BAD_ALPHA = -9,
  BAD_INIT = -10,
  BAD_TOL = -11,
  BAD_MAX_ITER = -12,
  BAD_THREADS = -13,
  BAD_METHOD = -14,
  BAD_K = -15,
  BAD_BINS = -16,
  X_NOT_FINITE = -17,
  Y_NOT_FINITE = -18,
  TOO_FEW_ROWS = -19,
};

const char* describe(int status) noexcept;

// Whether the solver can start from these n_x rows of n weights as they are.
bool is_encoder(const double* encoder, Index n_x, Index n) noexcept;

// This tolerance asks for the default, as 0 does for a count.
constexpr double kDefaultTolerance = -1;

struct SolveOptions {
  Index n_clusters = 0;
  double alpha = 1;
  const double* init = nullptr;  // X by n_init
  Index n_init = 0;
  Index accelerate = 1;
  double tol = kDefaultTolerance;
  Index max_iter = kMaxSweeps;
  std::uint64_t seed = 0;
  Index threads = 0;
};

struct Solution {
  double complexity, relevance, objective;
  Index n_clusters, n_iter, converged;
};

struct OnsetOptions {
  double tol = ib::OnsetOptions().tolerance;
  Index max_iter = ib::OnsetOptions().max_iter;
  Index threads = 0;
};

struct Onset {
  double beta, kappa, max_correlation;
  Index kind, converged;
};

struct InformationOptions {
  Index method = Index(mi::EstimatorOptions().method);
  Index k = 0;  // with "auto", any other k asks for "ksg", and any other bins for "binned"
  Index bins = 0;
  Index threads = 0;
};

// Gives the poll for a call on this thread, or null. Whoever hosts the library sets it.
extern runtime::Context::Poll (*choose_poll)();

// `bytes` is 4 or 8: the size of the floats behind the void pointers. Null options mean the
// defaults. A null encoder, decoder, marginal or r is skipped.

Status kl_matrix(Index bytes, const void* p, const void* q, Index n, Index m, Index k,
                 Index threads, void* out) noexcept;

// The most clusters that `solve` can return, or 0 if it would refuse the sizes.
Index max_clusters(Index n_x, Index n_y, const SolveOptions* options) noexcept;

Status solve(Index bytes, const void* joint, Index n_x, Index n_y, double beta,
             const SolveOptions* options, void* encoder, void* decoder, void* marginal,
             Solution* solution) noexcept;

Status onset(Index bytes, const void* joint, Index n_x, Index n_y, const OnsetOptions* options,
             void* r, Onset* onset) noexcept;

Status mutual_information(Index x_bytes, const void* x, Index y_bytes, const void* y, Index n,
                          Index d_x, Index d_y, const InformationOptions* options,
                          double* value) noexcept;

}  // namespace ib::api
