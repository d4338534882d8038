// Cheap steps between two sweeps, for the clusters that still move (an active set).
//
// At α = 1 the objective is the least of Σ q(z) − 1 − Σ p(x) ln Z(x) over unnormalised weights, so
// clusters meet only in the normaliser Z(x). With the others' part of it held fixed, a step of m
// clusters costs m / n of a sweep, and still cannot raise the objective.
//
// A step scales the last sweep's encoder by the change in the state since then. Rounding errors are
// thus in proportion to that change, and the team's rough products are accurate enough. Each step
// also fits the members' weights (solver/weight_fit.hpp).
#pragma once

#include "solver/momentum.hpp"
#include "solver/weight_fit.hpp"

namespace ib {

// What the iteration still has to reach.
struct Goal {
  double tolerance;     // on the fall in the objective
  double least_growth;  // the total gain from growing clusters that is worth waiting for
  bool only_growth;     // the objective is at rest, but some clusters still grow
};

template <class Team>
struct ActiveSet {
  MovingClusters<Team>& clusters;
  Team& team;
  const typename Team::template Table<double>& table;
  Index capacity;
  WeightFit<Team> weights;
  Grid<double> state;    // the members' trial state
  Grid<double> encoder;  // their q(z|x) / q(z)
  Span<double> weight;   // their q(z)
  Span<double> gain;     // what each cluster's last step took off the objective
  Span<double> scratch;  // a number for each member, on its way to a sum or a maximum
  Span<Index> member;    // in rising order
  Index n = 0;
  Index n_steps = 0;  // in the last call of `iterate`

  // Only a large table takes these steps, so a small one gets no memory for them.
  IB_SHARED ActiveSet(MovingClusters<Team>& clusters_, Arena& arena)
      : clusters(clusters_),
        team(clusters_.team),
        table(clusters_.table),
        capacity(is_large(table) ? clusters.capacity : 0),
        weights(team, table, arena, capacity),
        state(arena.grid<double>(capacity, clusters.width)),
        encoder(arena.grid<double>(capacity, table.wide_x)),
        weight(arena.span<double>(capacity)),
        gain(arena.span<double>(capacity)),
        scratch(arena.span<double>(capacity)),
        member(arena.span<Index>(capacity)) {}

  // Returns the fall in the objective. Call it after a sweep was accepted. `run` counts the sweeps
  // since the momentum restarted, and a step of all clusters counts as one.
  // It moves the members' `accepted` and `velocity`, and overwrites `next` and `joint`.
  IB_STEP double iterate(double beta, const Goal& goal, Index& run) {
    n_steps = 0;
    const double log_total = clusters.log_weight_total();
    const double sweep_gain = measure_gains(beta, log_total);
    choose_members(sweep_gain, goal.only_growth);
    const bool all = n == clusters.n;
    const double cost = kRoughCost * share_of_sweep(n);
    // Rough steps cannot see gains near their rounding, and the next sweep may well be the last.
    const bool too_fine = sweep_gain < kRoughRounding * beta;
    const bool nearly_done = run == 1 && sweep_gain < kWorthSteps * cost * goal.tolerance;
    if (n == 0 || ((too_fine || nearly_done) && (all || !goal.only_growth))) return 0;

    hold_the_others();
    const double first = team.short_sum(n, [&](Index i) {
      return Team::exp(clusters.state[member[i]][table.wide_y] - log_total) - gain[member[i]];
    });
    // Steps go on while they gain more for their cost than a sweep of the others would.
    const double others_gain =
        sweep_gain - team.short_sum(n, [&](Index i) { return gain[member[i]]; });
    const double no_change = kLeastActiveFall * goal.tolerance;
    const double least_fall = greater(kActiveAdvantage * cost * others_gain, no_change);
    double best = first;
    for (bool restarted = false; cost * double(n_steps) < kActiveSweeps;) {
      const double fall = best - step(beta, log_total);
      ++n_steps;
      if (!(fall > -no_change)) {
        if (restarted) break;
        team.each_scalar(n, [&](Index i) { clusters.run[member[i]] = 0; });
        restarted = true;
        if (all) run = 1;
        continue;
      }
      accept(beta);
      best -= fall;
      restarted = false;
      if (all) ++run;
      const bool at_rest = fall * double(1 + run) <= goal.tolerance;
      if (fall > least_fall && !at_rest) continue;
      // A light cluster that grows gains next to nothing at first.
      if (!goal.only_growth || measure_growth() <= kGrowthLeft * goal.least_growth) break;
    }
    return first - best;
  }

 private:
  // What exact products for so many members would cost, in sweeps.
  IB_SHARED double share_of_sweep(Index n_members) const {
    return double(n_members + kStepOverhead) / double(clusters.n + kStepOverhead);
  }

  // What a cluster's step between two states takes off the objective, with the encoder held fixed.
  // It is β q(z) KL[new decoder ‖ old], plus the like divergence between the weights.
  template <class Lanes>
  IB_SHARED IB_INLINE double step_gain(Lanes& lanes, double beta, Span<double> joint,
                                       Span<double> from, Span<double> to,
                                       double old_log_weight) const {
    const double decoder_gain =
        lanes.sum(table.wide_y, [&](auto y) { return joint[y] * (to[y] - from[y]); });
    const double log_weight = to[table.wide_y];
    return beta * decoder_gain + Team::exp(log_weight) * (log_weight - old_log_weight - 1) +
           Team::exp(old_log_weight);
  }

  // Sets `gain` from the last sweep, and returns its sum.
  IB_SHARED double measure_gains(double beta, double log_total) {
    team.rows(clusters.n, table.wide_y / 8, [&](Index z, auto& lanes) {
      const Span<double> from = clusters.state[z];
      const double own = step_gain(lanes, beta, clusters.joint[z], from, clusters.next[z],
                                   from[table.wide_y] - log_total);
      lanes.once([&] { gain[z] = own; });
    });
    return team.short_sum(clusters.n, [&](Index z) { return gain[z]; });
  }

  // The members are the clusters with more than their share of the gain or, if `by_growth`, of the
  // growth. If those are most of the clusters, all are members.
  IB_SHARED void choose_members(double sweep_gain, bool by_growth) {
    const Span<double> growth = clusters.growth_gain;
    const double share = kActiveShare / double(clusters.n);
    const double total_growth =
        by_growth ? team.short_sum(clusters.n, [&](Index z) { return growth[z]; }) : 0.0;
    const auto moves = [&](Index z) {
      return gain[z] > share * sweep_gain || (by_growth && growth[z] > share * total_growth);
    };
    const Index n_moving = Index(team.short_sum(clusters.n, moves));
    const bool all = share_of_sweep(n_moving) > kMaxActiveShare;
    n = all ? clusters.n : n_moving;
    team.once([&] {
      for (Index z = 0, i = 0; z < clusters.n; ++z) {
        if (all || moves(z)) member[i++] = z;
      }
    });
  }

  // Sums the other clusters' share of Z(x) in the last sweep.
  IB_SHARED void hold_the_others() {
    each_strip(team, table.wide_x, clusters.n, [&](Index first, Index length, auto& lanes) {
      const Span<double> rest = weights.rest.from(first);
      lanes.each(length, [&](auto x) { rest[x] = lanes.zero() + kNegligible<double>; });
      for (Index z = 0, i = 0; z < clusters.n; ++z) {
        if (i < n && member[i] == z) {
          ++i;
        } else {
          const Span<double> q = clusters.encoder[z].from(first);
          lanes.each(length, [&](auto x) { rest[x] += q[x]; });
        }
      }
    });
  }

  // One step of the members, from `state` to the first rows of clusters.next. Returns the objective
  // after it, up to a constant, or infinity if the state is too far from the last sweep's to tell.
  // `log_total` is the last sweep's ln Σ q(z).
  IB_SHARED double step(double beta, double log_total) {
    team.check();
    if (!scale_encoder(beta, log_total)) return kInfinity;
    weights.fit(encoder, n);
    const Span<double> total = weights.total;
    const double least_total = -team.max(table.wide_x, [&](auto x) { return -total[x]; });
    if (least_total < Team::exp(-kMaxLogChange)) return kInfinity;
    const double log_partition_rise =
        team.sum(table.wide_x, [&](auto x) { return table.px[x] * Team::log(+total[x]); });
    normalise_encoder();
    decode(beta);
    const auto own_part = [&](Index i) { return Team::exp(state[i][table.wide_y]) - gain[i]; };
    return team.short_sum(n, own_part) - log_partition_rise;
  }

  // Sets `state` by momentum, and `encoder` to its terms in Z(x), over the last sweep's Z(x).
  // Returns false if a term would grow so much that one which underflowed could count.
  IB_SHARED bool scale_encoder(double beta, double log_total) {
    const Grid<double> change = clusters.next;
    team.rows(n, clusters.width, [&](Index i, auto& lanes) {
      const Span<double> trial = state[i], swept = clusters.state[member[i]], out = change[i];
      clusters.extrapolate_by_momentum(lanes, member[i], trial);
      lanes.once([] {});  // a barrier, since other lanes wrote the weight
      lanes.each(clusters.width, [&](auto y) { out[y] = trial[y] - swept[y]; });
    });
    team.rough_forward(table, n, change, encoder);
    team.rows(n, table.wide_x, [&](Index i, auto& lanes) {
      const Span<double> q = encoder[i], swept = clusters.encoder[member[i]];
      const double weight_change = change[i][table.wide_y] + log_total;
      const double largest = lanes.max(table.wide_x, [&](auto x) {
        const auto exponent = weight_change + beta * q[x];
        q[x] = swept[x] * Team::exp(at_most(exponent, kMaxLogChange));
        return exponent;
      });
      lanes.once([&] {
        scratch[i] = largest;
        weights.log_start[i] = state[i][table.wide_y];
      });
    });
    return team.short_max(n, [&](Index i) { return scratch[i]; }) <= kMaxLogChange;
  }

  // Puts the fitted weights in `state`, and turns `encoder` into q(z|x) / q(z).
  IB_SHARED void normalise_encoder() {
    const Span<double> inverse_total = weights.total;
    team.each(table.wide_x, [&](auto x) {
      inverse_total[x] = pick(table.px[x] > 0.0, 1.0 / inverse_total[x], team.zero());
    });
    team.rows(n, table.wide_x / 8, [&](Index i, auto& lanes) {
      const Span<double> q = encoder[i];
      const double mass = weights.mass[i], scale = mass > kNegligible<double> ? 1 / mass : 0.0;
      lanes.each(table.wide_x, [&](auto x) { q[x] = q[x] * inverse_total[x] * scale; });
      clusters.set_log_weight(lanes, state[i], weights.log_start[i] + weights.log_factor[i]);
      lanes.once([&] { weight[i] = mass * weights.factor[i]; });
    });
  }

  // Sets the members' next state and their `gain`, from `encoder`.
  IB_SHARED void decode(double beta) {
    team.rough_backward(table, n, encoder, clusters.joint);
    team.rows(n, table.wide_y, [&](Index i, auto& lanes) {
      const Span<double> joint = clusters.joint[i], fresh = clusters.next[i];
      // The row is scaled to its exact weight, so that its rounding acts only at second order.
      const double total = lanes.sum(table.wide_y, [&](auto y) { return joint[y]; });
      const double scale = total > 0 ? weight[i] / total : 0.0;
      lanes.each(table.wide_y, [&](auto y) { joint[y] *= scale; });
      log_decoder<Team, true>(lanes, table, joint, weight[i], fresh);
      clusters.set_log_weight(lanes, fresh, Team::log(weight[i]));
      lanes.once([] {});  // a barrier, since every lane reads that weight
      const double own = step_gain(lanes, beta, joint, state[i], fresh, state[i][table.wide_y]);
      lanes.once([&] { gain[i] = own; });
    });
  }

  // Keeps the last step. A cluster whose plain step opposes its whole move has overshot, and loses
  // some of its momentum; the others keep theirs.
  IB_SHARED void accept(double beta) {
    team.rows(n, clusters.width / 4, [&](Index i, auto& lanes) {
      const Index z = member[i], last = table.wide_y;
      const Span<double> joint = clusters.joint[i], old = clusters.accepted[z];
      const Span<double> tried = state[i], fresh = clusters.next[i];
      const auto product = [&](auto y) { return (fresh[y] - tried[y]) * (fresh[y] - old[y]); };
      const double weight_part = weight[i] * product(last);
      const double decoder_part = lanes.sum(last, [&](auto y) { return joint[y] * product(y); });
      if (beta * decoder_part + weight_part < 0) {
        lanes.once([&] { clusters.run[z] *= kOvershotRun; });
      }
      clusters.accept_row(lanes, z, tried, fresh);
    });
  }

  // The gain to be expected from the members' growth, after an accepted step.
  IB_SHARED double measure_growth() {
    team.rows(n, table.wide_x / 8, [&](Index i, auto& lanes) {
      const Span<double> u = encoder[i];
      const double square =
          lanes.sum(table.wide_x, [&](auto x) { return table.px[x] * u[x] * u[x]; });
      const double before = Team::exp(state[i][table.wide_y]);
      const double own = clusters.growth_of(lanes, member[i], before, weight[i], 1 / square);
      lanes.once([&] { scratch[i] = own; });
    });
    return team.short_sum(n, [&](Index i) { return scratch[i]; });
  }
};

}  // namespace ib
