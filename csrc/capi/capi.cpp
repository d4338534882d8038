// The C API of capi.hpp: each function checks its arguments, calls a kernel, and turns whatever
// that throws into a status.
#include "capi/capi.hpp"

#include <algorithm>
#include <cmath>
#include <new>

#include "common/cpu/limits.hpp"
#include "divergence/cpu/kl_matrix.hpp"
#include "information/cpu/estimate.hpp"

namespace ib::api {
namespace {

// As in Python: sums of such counts still fit an Index.
constexpr Index kMaxCount = Index(1) << 62;

// No real array has this many entries, and products of sizes below it stay within an Index.
bool is_matrix(Index rows, Index columns) {
  return rows >= 0 && columns >= 1 && columns < (Index(1) << 40) &&
         double(rows) * double(columns) < 0x1p40;
}

bool is_table(Index n_x, Index n_y) { return n_x >= 1 && is_matrix(n_x, n_y); }
bool is_tolerance(double tol) { return tol >= 0 && tol < kInfinity; }

// Runs body(T(), context) for the type of float, and turns what it throws into a status.
template <class Body>
Status guarded(Index bytes, Index threads, const Body& body) {
  if (threads < 0) return BAD_THREADS;
  try {
    runtime::Context context(int(lesser<Index>(threads, runtime::kMaxThreads)), choose_poll());
    const Status status = bytes == 4 ? body(float(), context) : body(double(), context);
    return context.stopped() ? INTERRUPTED : status;
  } catch (const runtime::Cancelled&) {
    return INTERRUPTED;
  } catch (const BadEntries&) {
    return BAD_ENTRIES;
  } catch (const std::bad_alloc&) {
    return OUT_OF_MEMORY;
  } catch (const std::exception&) {
    return INTERNAL_ERROR;
  }
}

SolverMethod method_of(const SolveOptions& options) {
  return options.accelerate ? SolverMethod::accelerated : SolverMethod::textbook;
}

// Callers size their arrays before the clusters are counted. Unless n_clusters asks for more, they
// make room for this many numbers, which depends on nothing that could change between two calls.
constexpr Index kDefaultResultEntries = Index(1) << 27, kMinResultClusters = 64;

// The clusters that the caller's arrays hold, given the solver's limit.
Index result_room(Index n_x, Index n_y, const SolveOptions& options, Index limit) {
  if (options.n_clusters || !options.accelerate) return limit;
  return lesser(limit, greater(kDefaultResultEntries / (n_x + n_y), kMinResultClusters));
}

// Sets the limit on the clusters, if the sizes allow one. With `results_to_come`, the caller has
// yet to allocate its arrays, so they must fit too.
Status limit_clusters(Index n_x, Index n_y, const SolveOptions& options, bool results_to_come,
                      Index& limit) {
  if (!is_table(n_x, n_y)) return BAD_SHAPE;
  if (options.n_clusters < 0) return BAD_N_CLUSTERS;
  limit = options.n_clusters ? options.n_clusters : n_x;
  if (options.init) {
    if (!is_matrix(n_x, options.n_init)) return BAD_INIT;
    if (options.n_clusters && options.n_init > limit) return BAD_INIT;
    if (!options.accelerate) limit = options.n_init;
  }
  if (options.accelerate) limit = lesser(limit, n_x);
  // Callers size their arrays before they name a precision, so this measures for float64.
  const Index n_start = options.init ? options.n_init : 0;
  const double working = IB_DISPATCH(workspace_bytes<double>)(n_x, n_y, method_of(options), limit,
                                                              n_start, /*grows=*/true);
  const Index room = results_to_come ? result_room(n_x, n_y, options, limit) : 0;
  const double results = sizeof(double) * double(n_x + n_y) * double(room);
  return working + results > double(runtime::memory_limit()) ? OUT_OF_MEMORY : OK;
}

template <class T>
void copy_out(const runtime::Buffer<T>& from, Index size, void* to) {
  if (to) std::copy_n(from.data(), size, static_cast<T*>(to));
}

}  // namespace

runtime::Context::Poll (*choose_poll)() = [] { return runtime::Context::Poll(nullptr); };

bool is_encoder(const double* encoder, Index n_x, Index n) noexcept {
  for (Index x = 0; x < n_x; ++x) {
    double total = 0;
    for (Index z = 0; z < n; ++z) total += encoder[x * n + z] >= 0 ? encoder[x * n + z] : NAN;
    // The solver reads subnormal numbers as zero, be they entries or the inverse of their sum.
    if (!(total >= 1e-280 && total <= 1e280)) return false;
  }
  return true;
}

const char* describe(int status) noexcept {
  switch (status) {
    case OK:
      return "Success.";
    case NOT_CONVERGED:
      return "The iteration did not converge; raise max_iter or tol.";
    case SATURATED:
      return "The estimate is saturated: y is a function of x, or nearly, or rows are duplicates.";
    case REPEATED_ROWS:
      return "Many rows of x and y are duplicates of other rows, which inflates the estimate.";
    case INTERRUPTED:
      return "A signal interrupted the call.";
    case OUT_OF_MEMORY:
      return "The problem does not fit in memory; for the solver, set a lower n_clusters.";
    case INTERNAL_ERROR:
      return "The kernel failed unexpectedly.";
    case NULL_POINTER:
      return "An array that the call needs is a null pointer.";
    case BAD_SHAPE:
      return "An array is empty, or has a negative or impossibly large size.";
    case BAD_ENTRIES:
      return "Entries must be probabilities or counts: none negative or infinite, not all zero.";
    case BAD_BETA:
      return "beta must be from 0 to 1e12.";
    case BAD_N_CLUSTERS:
      return "n_clusters must be at least 1.";
    case BAD_ALPHA:
      return "alpha must be from 0 to 1.";
    case BAD_INIT:
      return "init must hold a distribution for each row of joint, over at most n_clusters.";
    case BAD_TOL:
      return "tol must be finite and at least 0.";
    case BAD_MAX_ITER:
      return "max_iter must be at least 1.";
    case BAD_THREADS:
      return "threads must be at least 1.";
    case BAD_METHOD:
      return "method must be one of auto, ksg, ksg2, linear, copula and binned.";
    case BAD_K:
      return "k must be from 1 to 1024.";
    case BAD_BINS:
      return "bins must be from 2 to 2^31, and is only for the binned method.";
    case X_NOT_FINITE:
      return "x has an entry that is not finite.";
    case Y_NOT_FINITE:
      return "y has an entry that is not finite.";
    case TOO_FEW_ROWS:
      return "Too few rows for this method and these columns.";
  }
  return "This is not a status.";
}

Status kl_matrix(Index bytes, const void* p, const void* q, Index n, Index m, Index k,
                 Index threads, void* out) noexcept {
  if (!is_matrix(n, k) || !is_matrix(m, k) || (m && !is_matrix(n, m))) return BAD_SHAPE;
  return guarded(bytes, threads, [&](auto zero, runtime::Context& context) {
    using T = decltype(zero);
    if (n == 0 || m == 0) return OK;
    if (!p || !q || !out) return NULL_POINTER;
    const DivergenceJob<T> job{
        static_cast<const T*>(p), static_cast<const T*>(q), static_cast<T*>(out), 1, n, m, k};
    IB_DISPATCH(kl_matrix<T>)(context, job);
    return OK;
  });
}

Index max_clusters(Index n_x, Index n_y, const SolveOptions* given) noexcept {
  const SolveOptions options = given ? *given : SolveOptions();
  Index limit = 0;
  if (limit_clusters(n_x, n_y, options, /*results_to_come=*/true, limit) != OK) return 0;
  return result_room(n_x, n_y, options, limit);
}

Status solve(Index bytes, const void* joint, Index n_x, Index n_y, double beta,
             const SolveOptions* given, void* encoder, void* decoder, void* marginal,
             Solution* solution) noexcept {
  const SolveOptions options = given ? *given : SolveOptions();
  Index limit = 0;
  if (const Status status = limit_clusters(n_x, n_y, options, /*results_to_come=*/false, limit))
    return status;
  if (!joint || !solution) return NULL_POINTER;
  if (!(beta >= 0 && beta <= kMaxBeta)) return BAD_BETA;
  if (!(options.alpha >= 0 && options.alpha <= 1)) return BAD_ALPHA;
  const double tol = options.tol == kDefaultTolerance ? default_tolerance(n_x, n_y) : options.tol;
  if (!is_tolerance(tol)) return BAD_TOL;
  if (options.max_iter < 1) return BAD_MAX_ITER;
  if (options.init && !is_encoder(options.init, n_x, options.n_init)) return BAD_INIT;

  return guarded(bytes, options.threads, [&](auto zero, runtime::Context& context) {
    using T = decltype(zero);
    Path path;
    path.encoder = options.init;
    path.n_start = options.init ? options.n_init : 0;
    Point<T> point;
    SolverJob<T> job;
    job.tables = {static_cast<const T*>(joint), 1, n_x, n_y};
    job.betas = &beta;
    job.paths = &path;
    job.n_paths = 1;
    job.points = &point;
    job.options = {options.alpha, tol, lesser(options.max_iter, kMaxCount), limit, options.seed};
    job.method = method_of(options);
    IB_DISPATCH(solve_paths<T>)(context, job);

    const Index n = point.n_clusters;
    const bool copies = encoder || decoder || marginal;
    if (copies && n > result_room(n_x, n_y, options, limit)) return OUT_OF_MEMORY;
    copy_out(point.encoder, n_x * n, encoder);
    copy_out(point.decoder, n * n_y, decoder);
    copy_out(point.marginal, n, marginal);
    const Stats& found = point.stats;
    *solution = {found.complexity, found.relevance, found.objective, n,
                 found.n_iter,     found.converged};
    // A textbook run with no tolerance asked for its count of sweeps.
    return found.converged || (tol == 0 && !options.accelerate) ? OK : NOT_CONVERGED;
  });
}

Status onset(Index bytes, const void* joint, Index n_x, Index n_y, const OnsetOptions* given,
             void* r, Onset* onset) noexcept {
  const OnsetOptions options = given ? *given : OnsetOptions();
  if (!is_table(n_x, n_y)) return BAD_SHAPE;
  if (!joint || !onset) return NULL_POINTER;
  if (!is_tolerance(options.tol)) return BAD_TOL;
  if (options.max_iter < 1) return BAD_MAX_ITER;

  return guarded(bytes, options.threads, [&](auto zero, runtime::Context& context) {
    using T = decltype(zero);
    const Tables<T> table{static_cast<const T*>(joint), 1, n_x, n_y};
    const ib::OnsetOptions settings{options.tol, lesser(options.max_iter, kMaxCount),
                                    kLeastCorrelation<T>};
    runtime::Buffer<T> spare(r ? 0 : n_x);
    OnsetStats found;
    IB_DISPATCH(find_onsets<T>)
    (context, table, settings, &found, r ? static_cast<T*>(r) : spare.data());
    *onset = {found.beta, found.kappa, found.max_correlation, Index(found.kind), found.converged};
    return found.converged ? OK : NOT_CONVERGED;
  });
}

Status mutual_information(Index x_bytes, const void* x, Index y_bytes, const void* y, Index n,
                          Index d_x, Index d_y, const InformationOptions* given,
                          double* value) noexcept {
  const InformationOptions options = given ? *given : InformationOptions();
  if (!is_table(n, d_x) || !is_table(n, d_y)) return BAD_SHAPE;
  if (!x || !y || !value) return NULL_POINTER;
  if (options.method < 0 || options.method >= mi::kMethodCount) return BAD_METHOD;
  auto method = mi::Method(options.method);
  if (method == mi::Method::automatic && options.k) method = mi::Method::ksg;
  if (method == mi::Method::automatic && options.bins) method = mi::Method::binned;
  const Index k = options.k ? options.k : mi::EstimatorOptions().k;
  if (k < 1 || k > mi::kMaxNeighbours) return BAD_K;
  const bool sound_bins = options.bins >= mi::kMinBins && options.bins <= mi::kMaxBins;
  if (options.bins && !(sound_bins && mi::method_info(method).uses_bins)) return BAD_BINS;

  return guarded(x_bytes, options.threads, [&](auto, runtime::Context& context) {
    // In the order of mi::Status.
    constexpr Status kStatuses[] = {OK,           SATURATED,    REPEATED_ROWS,
                                    X_NOT_FINITE, Y_NOT_FINITE, TOO_FEW_ROWS};
    const mi::Samples left{x, d_x, d_x, x_bytes == 4}, right{y, d_y, d_y, y_bytes == 4};
    return kStatuses[int(
        mi::mutual_information(context, left, right, n, {method, k, options.bins}, *value))];
  });
}

}  // namespace ib::api
