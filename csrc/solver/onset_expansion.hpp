// I(Y;Z) just above a continuous onset: slope · ε + bend · ε², where ε = β − β_c.
//
// A new cluster of weight w and distribution r leaves (p − w r) / (1 − w) to the old one, so that
//
//   L = w F + w² G / 2 + w³ (G / 2 + M / 6) + …
//
// F, G and M are each a measure of r(x) against p(x), less β times that of r(y) against p(y): the
// divergence, the mean of (r/p − 1)², and that of (r/p − 1)³. With B = KL[r(y) ‖ p(y)] and κ = G,
// the least L has w = ω ε for ω = B / κ. At the next order r moves, pulled by g = ∇B − ω ∇G / 2
// against the Hessian H of F. Then I(Y;Z) = −dL/dβ gives
//
//   slope = ω B,    bend = 3 ω [g·H⁻¹g + ω χ²(y) − ω² (κ + M / 3)] / 2.
#pragma once

#include "solver/candidates.hpp"

namespace ib {

template <class Team>
struct OnsetExpansion {
  using Table = typename Team::template Table<double>;
  // Conjugate gradients end after so many steps, or at a step that adds this share to the result.
  static constexpr int kMaxSteps = 40;
  static constexpr double kTolerance = 1e-4, kZeroResidual = 1e-24, kTinyMass = 1e-280;

  Team& team;
  const Table& table;
  Candidates<Team>& candidates;  // whose first rows are scratch
  Span<double> ratio;            // r(x) / p(x)
  double beta;

  // Returns the coefficient of ε².
  // candidates.joint[0] must hold r(y), and candidates.state[0] ln[r(y) / p(y)].
  IB_STEP double bend(double omega, double kappa, double output_chi) {
    const Span<double> px = table.px, py = table.py, ry = candidates.joint[0],
                       pull = candidates.state[0];
    const double input_skew = team.sum(table.wide_x, [&](auto x) {
      const auto excess = ratio[x] - 1.0;
      return px[x] * excess * excess * excess;
    });
    const double output_skew = team.sum(table.wide_y, [&](auto y) {
      const auto excess = ry[y] * table.inverse_py[y] - 1.0;
      pull[y] += omega * beta * excess;
      return py[y] * excess * excess * excess;
    });
    team.forward(table, 1, candidates.state, candidates.ratio);
    const Span<double> g = candidates.ratio[0];
    team.each(table.wide_x, [&](auto x) { g[x] -= omega * ratio[x]; });
    const double skew = input_skew - beta * output_skew;
    const double rest = omega * output_chi - omega * omega * (kappa + skew / 3);
    return 1.5 * omega * (inverse_hessian_form() + rest);
  }

 private:
  template <class F>
  IB_SHARED double mean(const F& f) {
    return team.sum(table.wide_x, [&](auto x) { return table.px[x] * ratio[x] * f(x); });
  }

  // g·H⁻¹g by conjugate gradients, for g in candidates.ratio[0]. On moves r·h with E h = 0, H is
  // h ↦ h − β E[E[h | Y] | X], which is symmetric when all means are taken under r.
  IB_SHARED double inverse_hessian_form() {
    const Span<double> residual = candidates.ratio[0], direction = candidates.ratio[1];
    const Span<double> image = candidates.ratio[2], ry = candidates.joint[0],
                       given_y = candidates.joint[1];
    team.each(table.wide_x, [&](auto x) { direction[x] = team.zero(); });
    double total = 0, before = kInfinity;
    for (int step = 0; step < kMaxSteps; ++step) {
      // H is negative on constants, so rounding must not let one in.
      const double centre = mean([&](auto x) { return residual[x]; });
      const double square = mean([&](auto x) {
        const auto value = residual[x] -= centre;
        return value * value;
      });
      if (!(square > kZeroResidual)) break;
      const double carry = square / before;
      team.each(table.wide_x, [&](auto x) {
        image[x] = ratio[x] * (direction[x] = residual[x] + carry * direction[x]);
      });
      team.backward(table, 1, candidates.ratio.below(2), candidates.joint.below(1));
      team.each(table.wide_y,
                [&](auto y) { given_y[y] = given_y[y] / at_least(ry[y], kTinyMass); });
      team.forward(table, 1, candidates.joint.below(1), candidates.ratio.below(2));
      const double curvature =
          mean([&](auto x) { return direction[x] * (image[x] = direction[x] - beta * image[x]); });
      if (!(curvature > 0)) break;
      const double length = square / curvature;
      total += length * square;
      if (length * square < kTolerance * total) break;
      team.each(table.wide_x, [&](auto x) { residual[x] -= length * image[x]; });
      before = square;
    }
    return total;
  }
};

}  // namespace ib
