// Runs the elimination of information/linear.hpp on one thread, with vectorised row updates.
#include "information/cpu/linear_solve.hpp"

namespace ib::IB_ISA {
namespace {

constexpr Index kInterruptibleColumns = 256;

// The CholeskyThreads of the CPU. Its barriers only look for an interrupt.
struct SingleThread {
  runtime::Context* context;  // null if the elimination is too short to need it

  static constexpr Index index() { return 0; }
  static constexpr Index size() { return 1; }
  void sync() const {
    if (context) context->check();
  }

  static Index largest(const double* values, Index n) {
    Index best = 0;
    double most = values[0];
    for (Index i = 1; i < n; ++i) {
      if (values[i] > most) best = i;
      most = greater(values[i], most);
    }
    return best;
  }

  static void deflate(Matrix<double> m, Index width, const Index* rows, Index n, Index r) {
    double* __restrict__ row = m[r];
    for (; n >= 4; n -= 4, rows += 4) {
      const double *a = m[rows[0]], *b = m[rows[1]], *c = m[rows[2]], *e = m[rows[3]];
      const double ar = a[r], br = b[r], cr = c[r], er = e[r];
#pragma omp simd
      for (Index i = 0; i < width; ++i)
        row[i] = row[i] - ar * a[i] - br * b[i] - cr * c[i] - er * e[i];
    }
    for (; n > 0; --n, ++rows) {
      const double *a = m[*rows], ar = a[r];
#pragma omp simd
      for (Index i = 0; i < width; ++i) row[i] -= ar * a[i];
    }
  }

  static void deflate_rest(Matrix<double> m, Index width, const Index* rows, const double* share,
                           Index d) {
    for (Index r = 0; r < d; ++r) {
      if (share[r] > mi::kCollinear) deflate(m, width, rows, mi::kPanel, r);
    }
  }
};

// Does to x't what the elimination did to the first batch's.
void substitute(const SingleThread& thread, const mi::LinearJob& job, const mi::Factor& factor) {
  const Matrix<double> cross = job.products.from(0, job.cross);
  const Index width = job.layout.width(), *rows = factor.pivots.rows;
  for (Index j = 0; j < factor.pivots.rank; ++j) {
    thread.sync();
    const double *own = cross[rows[j]], *pivot = factor.rows[rows[j]];
    for (Index c = 0; c < width; ++c) cross[rows[j]][c] /= pivot[rows[j]];
    for (Index i = j + 1; i < factor.pivots.rank; ++i) {
      const double ratio = pivot[rows[i]];
      double* later = cross[rows[i]];
#pragma omp simd
      for (Index c = 0; c < width; ++c) later[c] -= ratio * own[c];
    }
  }
}

}  // namespace

mi::Status solve_linear(const mi::LinearJob& job, mi::Factor& factor, double* values, Index step,
                        runtime::Context& context) {
  const Index q = job.layout.features;
  double* scratch = factor.scratch.reserve(job.scratch_doubles(job.d, q));
  Index* indices = factor.indices.reserve(job.scratch_indices(job.d, q));
  const SingleThread thread{job.d + q > kInterruptibleColumns ? &context : nullptr};
  if (factor.rows.data) {
    substitute(thread, job, factor);
  } else {
    factor.pivots = mi::whiten_products(thread, job, scratch, indices);
    factor.rows = job.products;
  }
  return mi::estimate_draws(thread, job, factor.pivots, scratch, indices, values, step);
}

bool solve_columns(Matrix<double> sums, Index q, Index width, Index n, double* values,
                   runtime::Context& context) {
  const runtime::Buffer<double> scratch(2 * q);
  const runtime::Buffer<Index> rows(q);
  mi::Pivots y{scratch.data(), scratch.data() + q, rows.data()};
  mi::eliminate(SingleThread{&context}, sums, q, q + width, y);
  if (n <= 1 + y.rank) return false;
  const double bias = mi::chance_level(n, 1, y.rank);
  const Matrix<double> own = sums.from(0, q);
  for (Index c = 0; c < width; ++c) {
    const double variance = own[q + 1][c] - own[q][c] * own[q][c] / n;
    double explained = 0;
    for (Index j = 0; j < y.rank; ++j) explained += own[rows[j]][c] * own[rows[j]][c];
    const double left = greater(1 - explained / variance, mi::kCollinear);
    values[c] = variance > 0 ? -0.5 * (::log(left) + bias) : 0;
  }
  return true;
}

}  // namespace ib::IB_ISA
