// The best weights for clusters whose decoders are held fixed.
//
// Where clusters overlap, most of the iteration's slowness is in their weights: one cluster takes
// mass from its neighbours at almost no change in the objective. With the decoders fixed, that is
// the convex problem of a mixture's proportions. An EM step for it needs neither the table nor an
// exponential for each row, so many of them, with momentum, cost less than one sweep.
#pragma once

#include "solver/heuristics.hpp"
#include "solver/team.hpp"

namespace ib {

template <class Team>
struct WeightFit {
  Team& team;
  const Margins<double>& table;
  Span<double> log_start;  // in: each cluster's ln q(z)
  Span<double> rest;       // in: for each x, the part of Z(x) from clusters that are not fitted
  Span<double> factor, log_factor;  // out: what each weight is multiplied by
  Span<double> total;               // out: Z(x) with those weights
  Span<double> mass;                // out: Σ p(x) term[z][x] / Z(x), the next q(z) over `factor`
  Span<double> last_plain;          // `log_factor` after the last EM step, before momentum
  Span<double> row_share;           // p(x) / Z(x)

  IB_SHARED WeightFit(Team& team_, const Margins<double>& table_, Arena& arena, Index capacity)
      : team(team_),
        table(table_),
        log_start(arena.span<double>(capacity)),
        rest(arena.span<double>(table.wide_x)),
        factor(arena.span<double>(capacity)),
        log_factor(arena.span<double>(capacity)),
        total(arena.span<double>(table.wide_x)),
        mass(arena.span<double>(capacity)),
        last_plain(arena.span<double>(capacity)),
        row_share(arena.span<double>(table.wide_x)) {}

  // Fits the weights of n clusters, where term[z][x] is cluster z's part of Z(x) at the start.
  IB_STEP void fit(Grid<double> term, Index n) {
    Index most_steps = lesser(kMinWeightSteps + table.n_y / kColumnsPerWeightStep, kMaxWeightSteps);
    const Index wide = Team::template pad<double>(n);
    team.each_scalar(wide, [&](Index z) {
      factor[z] = 1;
      log_factor[z] = last_plain[z] = 0;
      if (z >= n) log_start[z] = mass[z] = 0;
    });
    double first_gain = 0;
    for (Index step = 0;; ++step) {
      add_up(term, n);
      measure_masses(term, n);
      if (step >= most_steps) return;
      const double momentum = double(step) / double(step + 1);
      const double gain = team.sum(wide, [&](auto z) {
        const auto rise = bounded(Team::log(+mass[z]) - log_start[z]);
        const auto plain = log_factor[z] + rise;
        const auto next_weight = factor[z] * mass[z];
        log_factor[z] = bounded(plain + momentum * (plain - last_plain[z] + kExtraStep * rise));
        last_plain[z] = plain;
        factor[z] = Team::exp(+log_factor[z]);
        return next_weight * rise * rise;
      });
      if (step == 0) first_gain = gain;
      if (gain < kFittedWeights * first_gain) most_steps = 0;
    }
  }

 private:
  template <class V>
  static IB_SHARED IB_INLINE auto bounded(V change) {
    return at_most(at_least(change, -kMaxWeightChange), kMaxWeightChange);
  }

  IB_SHARED void add_up(Grid<double> term, Index n) {
    each_strip(team, table.wide_x, n, [&](Index first, Index length, auto& lanes) {
      const Span<double> out = total.from(first), others = rest.from(first);
      lanes.each(length, [&](auto x) { out[x] = others[x]; });
      Index z = 0;
      // Four clusters at a time, so that `out` is read and written less often.
      for (; z + 4 <= n; z += 4) {
        const Grid<double> four{term.from(z, first)};
        const double a = factor[z], b = factor[z + 1], c = factor[z + 2], d = factor[z + 3];
        lanes.each(length, [&](auto x) {
          out[x] += a * four[0][x] + b * four[1][x] + c * four[2][x] + d * four[3][x];
        });
      }
      for (; z < n; ++z) {
        const Span<double> one = term[z].from(first);
        const double a = factor[z];
        lanes.each(length, [&](auto x) { out[x] += a * one[x]; });
      }
      const Span<double> share = row_share.from(first), px = table.px.from(first);
      lanes.each(length, [&](auto x) { share[x] = px[x] / out[x]; });
    });
  }

  IB_SHARED void measure_masses(Grid<double> term, Index n) {
    team.rows(n, table.wide_x / 16, [&](Index z, auto& lanes) {
      const Span<double> own = term[z], share = row_share;
      const double sum = lanes.sum(table.wide_x, [&](auto x) { return share[x] * own[x]; });
      lanes.once([&] { mass[z] = sum; });
    });
  }
};

}  // namespace ib
