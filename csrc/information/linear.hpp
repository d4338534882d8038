// The formulas of the "linear" and "copula" estimators, from sums of products to estimates. Both
// are the Gaussian information between x and some features of y: -1/2 ln det(I - C'C), for the
// cross-covariance C of the whitened sides, less its mean under independence.
//
// Whitening is a pivoted Cholesky elimination, which drops collinear directions as it goes. Its
// CholeskyThreads, one CPU thread or a GPU block, share the columns of each step, and provide:
//
//   index(), size(), sync()                this thread's number, their count, and a barrier
//   largest(values, n)                     the first index of the maximum, on every thread
//   deflate(m, width, rows, n, r)          m[r] -= m[j][r] m[j], for each j of the n rows
//   deflate_rest(m, width, rows, share, d) the same, with kPanel rows, for each r < d whose share
//                                          is above kCollinear
#pragma once

#include "information/samples.hpp"

namespace ib::mi {

// A direction with less than this share of its variance left is collinear with those before it.
constexpr double kCollinear = 1e-10;

constexpr int kPanel = 32;  // pivots that are applied to the remaining rows in one pass

// Whether to refuse this many live columns in n rows at once, before their covariance is formed.
IB_SHARED IB_INLINE bool too_wide(Index live, Index n) { return live > greater(n, Index(1024)); }

// The mid-rank of sorted positions [first, last), mapped into (-1, 1). With a constant, this and
// its square span the first two Legendre polynomials.
IB_SHARED IB_INLINE double centred_rank(Index first, Index last, Index n) {
  return double(first + last - n) / double(n);
}

// An elimination's state; each array has one entry a direction.
struct Pivots {
  double* share;    // of the direction's variance that is left
  double* inverse;  // of that variance at the start
  Index* rows;      // the pivots, in the order in which they were taken
  Index rank = 0;
};

// m = [S | B], where S is a d by d covariance. Row pivots.rows[j] of B becomes the covariance of
// the j-th whitened direction with B's columns. If `normalised`, shares are of a variance of 1
// rather than of S's diagonal, and ln det S over the directions kept is returned.
template <class CholeskyThreads>
IB_SHARED double eliminate(const CholeskyThreads& threads, Matrix<double> m, Index d, Index width,
                           Pivots& pivots, bool normalised = false) {
  threads.sync();
  for (Index i = threads.index(); i < d; i += threads.size()) {
    pivots.inverse[i] = normalised ? 1 : m[i][i] > 0 ? 1 / m[i][i] : 0;
    pivots.share[i] = normalised ? m[i][i] : m[i][i] > 0 ? 1 : 0;
  }
  threads.sync();
  double log_det = 0;
  for (pivots.rank = 0; pivots.rank < d; ++pivots.rank) {
    const Index p = threads.largest(pivots.share, d);
    const double share = pivots.share[p];
    if (!(share > kCollinear)) break;
    if (normalised) log_det += ::log(share);
    // The other rows are updated once a panel is full, but the pivot's row is needed now.
    const Index pending = pivots.rank % kPanel, *panel = pivots.rows + pivots.rank - pending;
    if (pending == 0 && pivots.rank > 0) {
      threads.deflate_rest(m, width, panel - kPanel, pivots.share, d);
      threads.sync();
    }
    threads.deflate(m, width, panel, pending, p);
    double* __restrict__ row = m[p];
    const double scale = ::sqrt(pivots.inverse[p] / share);
    threads.sync();
    for (Index i = threads.index(); i < width; i += threads.size()) row[i] *= scale;
    for (Index i = threads.index(); i < d; i += threads.size()) {
      pivots.share[i] = i == p ? 0 : pivots.share[i] - row[i] * row[i] * pivots.inverse[i];
    }
    if (threads.index() == 0) pivots.rows[pivots.rank] = p;
    threads.sync();
  }
  threads.sync();
  return log_det;
}

// The columns that x is multiplied with: a constant, `raw` columns of y itself (only to notice
// that y is linear in x), and then `features` columns for each of `draws` draws.
struct TargetLayout {
  Index raw, features, draws;

  IB_SHARED IB_INLINE Index start(Index draw) const { return 1 + raw + draw * features; }
  IB_SHARED IB_INLINE Index width() const { return start(draws); }
};

// Turns sums of products, the upper triangle of [x'x | x't] with t's first column constant, into
// full covariances (times n). t starts at column `cross`.
template <class CholeskyThreads>
IB_SHARED void centre_products(const CholeskyThreads& threads, Matrix<double> m, Index d,
                               Index cross, Index n) {
  for (Index i = 0; i < d; ++i) {
    const double mean = m[i][cross] / n;
    for (Index j = i + threads.index(); j < d; j += threads.size()) {
      m[j][i] = m[i][j] = m[i][j] - mean * m[j][cross];
    }
  }
  threads.sync();
}

// One layer of one group: n rows, and d columns of x.
struct LinearJob {
  Index n, d;
  Matrix<double> products;  // d rows: x'x from column 0, x't from column `cross`; overwritten
  Index cross;
  TargetLayout layout;
  Matrix<const double> target;  // covariance (times n) of the raw and one draw's feature columns

  IB_SHARED static Index scratch_doubles(Index d, Index q) { return 2 * (d + q) + q * (2 * q + d); }
  IB_SHARED static Index scratch_indices(Index d, Index q) { return d + 2 * q; }
};

// The mean of -ln det(I - C'C) for independent sides of these ranks.
IB_SHARED inline double chance_level(Index n, Index x_rank, Index y_rank) {
  double level = 0;
  for (Index j = 1; j <= y_rank; ++j) {
    level += digamma(0.5 * double(n - j)) - digamma(0.5 * double(n - x_rank - j));
  }
  return level;
}

// Whitens x in job.products. The pivots lie at the start of the scratch memory.
template <class CholeskyThreads>
IB_SHARED Pivots whiten_products(const CholeskyThreads& threads, const LinearJob& job,
                                 double* scratch, Index* indices) {
  Pivots x{scratch, scratch + job.d, indices};
  centre_products(threads, job.products, job.d, job.cross, job.n);
  eliminate(threads, job.products, job.d, job.cross + job.layout.width(), x);
  return x;
}

// From whitened products, writes draw i's estimate to values[i * step]. t's columns, the constant
// aside, must be centred. Saturation is reported for the first draw.
template <class CholeskyThreads>
IB_SHARED Status estimate_draws(const CholeskyThreads& threads, const LinearJob& job,
                                const Pivots& x, double* scratch, Index* indices, double* values,
                                Index step) {
  const Index n = job.n, d = job.d, q = job.layout.features, raw = job.layout.raw;
  Pivots y{scratch + 2 * d, scratch + 2 * d + q, indices + d};
  Pivots rest{y.share, y.inverse, indices + d + q};
  const Matrix<double> left{scratch + 2 * (d + q), q};  // I - C'C
  const Matrix<double> both{left.data + q * q, q + d};  // the features' covariance with [y | x]
  const Matrix<double> whitened = job.products.from(0, job.cross);

  Status status = Status::ok;
  for (Index column = 0; column < raw; ++column) {
    double unexplained = job.target[column][column];
    for (Index j = 0; j < x.rank; ++j) {
      unexplained -= whitened[x.rows[j]][1 + column] * whitened[x.rows[j]][1 + column];
    }
    if (unexplained < kCollinear * job.target[column][column]) status = Status::saturated;
  }

  double bias = 0;
  for (Index draw = 0; draw < job.layout.draws; ++draw) {
    for (Index i = 0; i < q; ++i) {
      for (Index j = threads.index(); j < q + x.rank; j += threads.size()) {
        both[i][j] = j < q ? job.target[raw + i][raw + j]
                           : whitened[x.rows[j - q]][job.layout.start(draw) + i];
      }
    }
    eliminate(threads, both, q, q + x.rank, y);
    if (n <= x.rank + y.rank) return Status::too_few_rows;
    for (Index cell = threads.index(); cell < y.rank * y.rank; cell += threads.size()) {
      const Index i = cell / y.rank, j = cell % y.rank;
      double explained = 0;
      for (Index c = q; c < q + x.rank; ++c) explained += both[y.rows[i]][c] * both[y.rows[j]][c];
      left[i][j] = (i == j) - explained;
    }
    double log_det = eliminate(threads, left, y.rank, y.rank, rest, /*normalised=*/true);
    log_det += double(y.rank - rest.rank) * ::log(kCollinear);
    if (draw == 0) {
      if (rest.rank < y.rank) status = Status::saturated;
      bias = chance_level(n, x.rank, y.rank);
    }
    if (threads.index() == 0) values[draw * step] = 0.5 * (0 - log_det - bias);
  }
  return status;
}

}  // namespace ib::mi
