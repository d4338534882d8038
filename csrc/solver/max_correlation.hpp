// The maximal correlation ρ, by restarted Lanczos iteration.
//
// f ↦ E[E[f(X) | Y] | X] is symmetric under p(x), and ρ² is its largest eigenvalue once constants
// are removed. It needs only the table's two products, so it serves sparse tables and the GPU too.
#pragma once

#include "solver/heuristics.hpp"
#include "solver/team.hpp"

namespace ib {

template <class Team>
struct MaxCorrelation {
  // A larger basis needs fewer restarts and more memory. Convergence is checked periodically.
  static constexpr Index kBasis = 48, kRestarts = 200, kCheckPeriod = 12, kNewtonSteps = 2000;
  static constexpr double kTolerance = 1e-9;        // on the residual, relative to ρ²
  static constexpr double kNewtonPrecision = 1e15;  // a step this much smaller than ρ² is rounding
  // A new vector this short, relatively or absolutely, means that the basis spans all there is.
  static constexpr double kRelativeZero = 1e-10, kZeroLength = 1e-30;
  // Below these lengths a centred vector has lost many digits, or all of them.
  static constexpr double kCancelled = 1e-6, kRounding = 1e-12;
  using Table = typename Team::template Table<double>;

  Team& team;
  const Table& table;
  Index size;
  Grid<double> basis, image;
  Span<double> diagonal, coupling, pivot, ritz, estimate;
  bool converged = false;

  IB_SHARED MaxCorrelation(Team& team_, const Table& table_, Arena& arena)
      : team(team_),
        table(table_),
        size(lesser(lesser(table.n_x, table.n_y) + 1, Index(kBasis))),
        basis(arena.grid<double>(size + 1, table.wide_x)),
        image(arena.grid<double>(1, table.wide_y)),
        diagonal(arena.span<double>(size)),
        coupling(arena.span<double>(size)),
        pivot(arena.span<double>(size)),
        ritz(arena.span<double>(size)),
        estimate(arena.span<double>(1)) {}

  // The eigenfunction, with mean 0 and variance 1, once `squared_correlation` has run.
  IB_SHARED Span<double> direction() const { return basis[0]; }

  // Its largest magnitude.
  IB_SHARED double reach() {
    const Span<double> f = direction();
    return Team::sqrt(team.max(
        table.wide_x, [&](auto x) { return pick(table.px[x] > 0.0, f[x] * f[x], table.px[x]); }));
  }

  IB_SHARED double squared_correlation() {
    const Span<double> start = basis[0];
    team.rows(1, table.wide_x, [&](Index, auto& lanes) {
      // Scaled so that rare rows weigh as much as common ones.
      lanes.each_scalar(table.wide_x, [&](Index x) {
        const double p = table.px[x];
        start[x] = p > 0 ? (random_unit(1, x) - 0.5) / Team::sqrt(p) : 0.0;
      });
    });
    converged = true;
    // The second pass removes the rounding that the first leaves when one row holds all the mass.
    if (standardise(start) < kRounding || standardise(start) < 0.5) return 0;
    for (Index restart = 0; restart < kRestarts; ++restart) {
      team.check();
      Index m = 0;
      for (converged = false; !converged && m < size;) {
        const double length = extend(m++);
        const bool exhausted = length <= kRelativeZero * diagonal[m - 1] || length < kZeroLength;
        if (!exhausted && m < size && m % kCheckPeriod) continue;
        team.once([&] { top_eigenpair(m); });
        converged = exhausted || length * ritz[m - 1] <= kTolerance * estimate[0];
      }
      team.each(table.wide_x, [&](auto x) {
        auto total = ritz[0] * start[x];
        for (Index j = 1; j < m; ++j) total += ritz[j] * basis[j][x];
        start[x] = total;
      });
      standardise(start);
      if (converged) break;
    }
    return lesser(greater(estimate[0], 0.0), 1.0);
  }

 private:
  // Centres and scales f; returns its standard deviation before.
  IB_SHARED double standardise(Span<double> f) {
    const Span<double> px = table.px;
    const double mean = team.sum(table.wide_x, [&](auto x) { return px[x] * f[x]; });
    const double length = Team::sqrt(
        team.sum(table.wide_x, [&](auto x) { return px[x] * (f[x] - mean) * (f[x] - mean); }));
    const double scale = length > 0 ? 1 / length : 0.0;
    team.each(table.wide_x, [&](auto x) { f[x] = (f[x] - mean) * scale; });
    return length;
  }

  // Adds basis[j + 1] and row j of the tridiagonal matrix, and returns the off-diagonal entry.
  IB_SHARED double extend(Index j) {
    const Span<double> g = image[0], f = basis[j], fresh = basis[j + 1];
    const Span<double> older = basis[j ? j - 1 : 0];
    team.backward(table, 1, basis.below(j), image);
    const double rayleigh = team.sum(table.wide_y, [&](auto y) {
      const auto mass = g[y];
      return mass * (g[y] = mass * table.inverse_py[y]);
    });
    team.forward(table, 1, image, basis.below(j + 1));
    const double link = j ? coupling[j - 1] : 0.0;
    team.each(table.wide_x, [&](auto x) { fresh[x] -= rayleigh * f[x] + link * older[x]; });
    // What is left after heavy cancellation is rounding, and no longer centred.
    double length = standardise(fresh);
    if (length < kCancelled) length *= standardise(fresh);
    team.once([&] {
      diagonal[j] = rayleigh;
      coupling[j] = length;
    });
    return length;
  }

  // Returns the derivative of ln det(shift − T) for the tridiagonal T, or 0 unless that matrix is
  // positive definite. Leaves its pivots in `pivot`.
  IB_SHARED double factorise(Index m, double shift) {
    double derivative = 0, change = 0, inverse = 0;
    for (Index j = 0; j < m; ++j) {
      const double term = j ? coupling[j - 1] * coupling[j - 1] * inverse : 0.0;
      change = 1 + term * change * inverse;
      pivot[j] = shift - diagonal[j] - term;
      if (!(pivot[j] > 0)) return 0;
      inverse = 1 / pivot[j];
      derivative += change * inverse;
    }
    return derivative;
  }

  // Newton's method descends on the largest root from above; inverse iteration gives its vector.
  IB_SHARED void top_eigenpair(Index m) {
    double top = kTinyWeight;
    for (Index j = 0; j < m; ++j) {
      top = greater(top, diagonal[j] + (j ? coupling[j - 1] : 0) + (j + 1 < m ? coupling[j] : 0));
      ritz[j] = 1;
    }
    for (int step = 0; step < kNewtonSteps; ++step) {
      const double derivative = factorise(m, top);
      if (derivative == 0 || derivative * top > kNewtonPrecision) break;
      top -= 1 / derivative;
    }
    estimate[0] = top;
    for (double margin = kRounding; factorise(m, top * (1 + margin)) == 0 && margin < 1;)
      margin *= 10;
    for (int pass = 0; pass < 2; ++pass) {
      for (Index j = 1; j < m; ++j) ritz[j] += coupling[j - 1] / pivot[j - 1] * ritz[j - 1];
      double square = 0;
      for (Index j = m - 1; j >= 0; --j) {
        ritz[j] = (ritz[j] + (j + 1 < m ? coupling[j] * ritz[j + 1] : 0.0)) / pivot[j];
        square += ritz[j] * ritz[j];
      }
      const double scale = 1 / Team::sqrt(square);
      for (Index j = 0; j < m; ++j) ritz[j] *= scale;
    }
  }
};

}  // namespace ib
