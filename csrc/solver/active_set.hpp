// Extra steps for the few clusters that still move, while the others stand still (an active set).
//
// At α = 1 the objective is the least of Σ q(z) − 1 − Σ p(x) ln Z(x) over unnormalised weights, so
// clusters meet only in the normaliser Z(x). With the others' part of it held fixed, a step of m
// clusters costs m / n of a sweep, and still cannot raise the objective.
#pragma once

#include "solver/momentum.hpp"

namespace ib {

template <class Team>
struct ActiveSet {
  MovingClusters<Team>& clusters;
  Team& team;
  const typename Team::template Table<double>& table;
  Grid<double> encoder;  // q(z|x) of the members
  Span<double> rest;     // for each x, the other clusters' share of Z(x) in the last sweep
  Span<double> scale;    // for each x, Z(x) in the last sweep over Z(x) now
  Span<double> gain;     // what each cluster's last step took off the objective
  Span<Index> member;
  Index n = 0;

  IB_SHARED ActiveSet(MovingClusters<Team>& clusters_, Arena& arena)
      : clusters(clusters_),
        team(clusters_.team),
        table(clusters_.table),
        encoder(arena.grid<double>(clusters.capacity / 2, table.wide_x)),
        rest(arena.span<double>(table.wide_x)),
        scale(arena.span<double>(table.wide_x)),
        gain(arena.span<double>(clusters.capacity)),
        member(arena.span<Index>(clusters.capacity)) {}

  // Returns the fall in the objective. Call it after a sweep was accepted, the `run`th since the
  // momentum restarted. `growth`, unless null, is what each cluster may yet gain by growing.
  // It moves the members' `accepted` and `velocity`, and overwrites `state`, `next` and `joint`.
  IB_STEP double iterate(double beta, Index run, double tolerance, Span<double> growth) {
    const double log_total = clusters.log_weight_total();
    const double sweep_gain = measure_gains(beta, log_total);
    choose_members(sweep_gain, growth);
    const double cost = double(n + kStepOverhead) / double(clusters.n + kStepOverhead);
    if (n == 0 || cost > kMaxActiveCost) return 0;

    team.each(table.wide_x, [&](auto x) {
      auto share = team.zero();
      for (Index i = 0; i < n; ++i) share += clusters.encoder[member[i]][x];
      rest[x] = at_least(1.0 - share, kTinyWeight);
    });
    const double first = team.short_sum(n, [&](Index i) {
      return Team::exp(clusters.state[member[i]][table.wide_y] - log_total) - gain[member[i]];
    });
    // Steps go on while they gain more for their cost than a sweep of the others would. A light
    // cluster that grows gains next to nothing at first, so it gets every step.
    const double others_gain =
        sweep_gain - team.short_sum(n, [&](Index i) { return gain[member[i]]; });
    const double least_fall =
        greater(kActiveAdvantage * cost * others_gain, kLeastActiveFall * tolerance);
    double best = first;
    for (double spent = 0; spent < kActiveSweeps; spent += cost) {
      const double fall = best - step(beta, momentum_after(run), log_total);
      if (fall < 0 && run > 1) {
        run = 1;
        continue;
      }
      team.rows(n, clusters.width / 4, [&](Index i, auto& lanes) {
        clusters.accept_row(lanes, member[i], clusters.state[i], clusters.next[i]);
      });
      best -= fall;
      ++run;
      if (!growth.data && fall <= least_fall) break;
    }
    return first - best;
  }

 private:
  // What row i's step from `state` to `next` takes off the objective, with the encoder held fixed.
  // It is β q(z) KL[new decoder ‖ old], plus the like divergence between the weights.
  template <class Lanes>
  IB_SHARED IB_INLINE double step_gain(Lanes& lanes, Index i, double beta, double weight,
                                       double old_log_weight) const {
    const Span<double> joint = clusters.joint[i], from = clusters.state[i], to = clusters.next[i];
    const double decoder_gain =
        lanes.sum(table.wide_y, [&](auto y) { return joint[y] * (to[y] - from[y]); });
    const double rise = Team::log(weight) - old_log_weight;
    return beta * decoder_gain + weight * (rise - 1) + Team::exp(old_log_weight);
  }

  // Sets `gain` from the last sweep, and returns its sum.
  IB_SHARED double measure_gains(double beta, double log_total) {
    team.rows(clusters.n, table.wide_y / 8, [&](Index z, auto& lanes) {
      const double old_log_weight = clusters.state[z][table.wide_y] - log_total;
      const double own = step_gain(lanes, z, beta, clusters.weight[z], old_log_weight);
      lanes.once([&] { gain[z] = own; });
    });
    return team.short_sum(clusters.n, [&](Index z) { return gain[z]; });
  }

  // The members are the clusters with more than their share of the gain, or of the growth.
  IB_SHARED void choose_members(double sweep_gain, Span<double> growth) {
    const double share = kActiveShare / double(clusters.n);
    const double total_growth =
        growth.data ? team.short_sum(clusters.n, [&](Index z) { return growth[z]; }) : 0.0;
    const auto moves = [&](Index z) {
      return gain[z] > share * sweep_gain || (growth.data && growth[z] > share * total_growth);
    };
    n = Index(team.short_sum(clusters.n, moves));
    team.once([&] {
      for (Index z = 0, i = 0; z < clusters.n; ++z) {
        if (moves(z)) member[i++] = z;
      }
    });
  }

  // One step of the members, into the first rows of `state` and `next`. Returns the objective after
  // it, up to a constant. `log_total` is the last sweep's ln Σ q(z).
  IB_SHARED double step(double beta, double momentum, double log_total) {
    team.check();
    const Grid<double> state = clusters.state, joint = clusters.joint;
    team.rows(n, clusters.width, [&](Index i, auto& lanes) {
      const Index z = member[i];
      clusters.extrapolate_row(lanes, clusters.accepted[z], clusters.velocity[z], momentum,
                               state[i]);
    });
    team.forward(table, n, state, encoder);
    team.rows(n, table.wide_x, [&](Index i, auto& lanes) {
      const Span<double> q = encoder[i], log_partition = clusters.log_partition;
      const double log_weight = state[i][table.wide_y] + log_total;
      lanes.each(table.wide_x, [&](auto x) {
        q[x] = Team::exp(at_most(log_weight + beta * q[x] - log_partition[x], kMaxLogScore));
      });
    });
    const double log_partition_rise = team.sum(table.wide_x, [&](auto x) {
      auto total = +rest[x];
      for (Index i = 0; i < n; ++i) total += encoder[i][x];
      scale[x] = 1.0 / total;
      return table.px[x] * Team::log(total);
    });
    team.rows(n, table.wide_x / 8, [&](Index i, auto& lanes) {
      const Span<double> q = encoder[i];
      lanes.each(table.wide_x, [&](auto x) { q[x] *= scale[x]; });
    });
    team.backward(table, n, encoder, joint);
    team.rows(n, table.wide_y, [&](Index i, auto& lanes) {
      const double weight = lanes.sum(table.wide_y, [&](auto y) { return joint[i][y]; });
      log_decoder<Team, true>(lanes, table, joint[i], weight, clusters.next[i]);
      clusters.set_log_weight(lanes, clusters.next[i], Team::log(weight));
      const double own = step_gain(lanes, i, beta, weight, state[i][table.wide_y]);
      lanes.once([&] { gain[i] = own; });
    });
    const auto own_part = [&](Index i) { return Team::exp(state[i][table.wide_y]) - gain[i]; };
    return team.short_sum(n, own_part) - log_partition_rise;
  }
};

}  // namespace ib
