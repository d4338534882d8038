// Multi-start and local search, for problems that are not convex: α < 1, or a limit on the clusters
// that binds. Several starts are solved roughly, then small changes to the best of them are tried,
// and the best solution of all is left in the clusters.
#pragma once

#include "solver/add_clusters.hpp"

namespace ib {

template <class Team>
struct Restarts {
  Team& team;
  const typename Team::template Table<double>& table;
  AcceleratedIteration<Team>& clusters;
  Candidates<Team>& candidates;
  ClusterAdder<Team>& adder;
  Onset<Team>& onset;
  const SolverOptions& options;
  Grid<double> saved;  // the best state so far
  Index n_saved = 0;
  double saved_objective = kInfinity;
  std::uint64_t seeds_used = 0;

  IB_SHARED Restarts(ClusterAdder<Team>& adder_, Onset<Team>& onset_, Arena& arena,
                     const SolverOptions& options_)
      : team(adder_.team),
        table(adder_.table),
        clusters(adder_.clusters),
        candidates(adder_.candidates),
        adder(adder_),
        onset(onset_),
        options(options_),
        saved(arena.grid<double>(clusters.capacity, clusters.width)) {}

  IB_SHARED std::uint64_t fresh_seed() { return random_bits(options.seed, seeds_used++); }

  // A cluster for every row, or for an even sample of them.
  IB_STEP void start_at_rows(Index wanted = kMaxStartRows) {
    const std::uint64_t seed = fresh_seed();
    const Index most = lesser(lesser(clusters.capacity, candidates.capacity), wanted);
    candidates.choose_rows(lesser(table.n_x, most), [&](Index, Index x) {
      return Team::log(random_unit(seed, x)) / table.px[x];
    });
    clusters.n = candidates.n;
    const bool sampled = clusters.n < table.n_x;
    team.rows(clusters.n, table.wide_y, [&](Index z, auto& lanes) {
      const Index x = candidates.source[z];
      candidates.seed(lanes, x, sampled ? kSampleBlur : 0.0, clusters.state[z]);
      clusters.set_log_weight(lanes, clusters.state[z], sampled ? 0.0 : Team::log(table.px[x]));
    });
    clusters.reset();
  }

  IB_SHARED void forget() { saved_objective = kInfinity, n_saved = 0; }

  // Returns whether the present solution is clearly the best so far, and saves it if it is at all.
  IB_STEP bool save_if_best() {
    const double fall = saved_objective - clusters.stats.objective;
    if (fall > 0) {
      n_saved = clusters.n;
      saved_objective = clusters.stats.objective;
      copy_rows(team, saved, clusters.state, n_saved, clusters.width);
    }
    return fall > greater(kRoughSlack * clusters.tolerance(), -kClearGain * saved_objective);
  }

  // Leaves in `clusters` the best of its present solution, any saved since `forget`, and the
  // restarts. A solution that `followed` the previous β is likely good, and gets fewer restarts.
  IB_STEP void run(bool followed) {
    const Index limit = options.max_clusters;
    const bool limited = clusters.n > limit;
    clusters.shrink();
    save_if_best();
    if (followed && !clusters.exhausted()) {
      start_at_rows();
      try_start();
    }
    if (options.alpha < 1 && !clusters.exhausted()) {
      clusters.alpha = 1;
      start_at_rows();
      clusters.converge(kRoughSlack);
      clusters.extrapolate(clusters.velocity, 0);
      try_start();
    }
    // Half of the sweeps are kept for the best solution.
    const auto in_time = [&] { return 2 * clusters.stats.n_iter < options.max_iter; };
    const Index n = n_saved;
    const Index affordable = kRestartBudget / (n * (table.n_x + table.n_y));
    const Index wanted = followed ? affordable / kWarmRestartsOneIn : affordable;
    const Index most = lesser(kRestartsPerRow * table.n_x, kMaxRestarts);
    const Index tries = greater(lesser(wanted, most), followed ? kMinWarmRestarts : kMinRestarts);
    for (Index turn = 0; turn < tries && in_time(); ++turn) {
      const Index size = limited ? limit : lesser(n_saved + 1, clusters.capacity);
      // Plain, annealed and oversized starts take turns.
      const bool annealed = turn % 3 == 1, oversized = turn % 3 == 2;
      start_at_random(oversized ? lesser(clusters.capacity, size + size / 2 + 1) : size, annealed);
      try_start();
    }
    for (Index turn = 0, misses = 0; misses < tries + 1 && in_time(); ++turn) {
      restore();
      const std::uint64_t seed = fresh_seed();
      const bool swaps = turn % 2;  // adds clusters, for others to be merged away
      clusters.alpha = swaps ? 1 : options.alpha;
      clusters.converge(kRoughSlack);
      bool changed = true;
      if (swaps) {
        changed = adder.try_adding(seed, 1 + Index(seed % (1 + n / 2)), kSwapCandidateSteps);
      } else {
        reassign_rows(seed);
      }
      misses = changed && try_start() ? 0 : misses + 1;
    }
    restore();
    clusters.alpha = options.alpha;
    clusters.converge();
  }

 private:
  IB_STEP void restore() {
    clusters.n = n_saved;
    copy_rows(team, clusters.state, saved, n_saved, clusters.width);
    clusters.reset();
  }

  // Solves roughly from `state`, within the limit. Returns whether that is clearly the best so far.
  IB_STEP bool try_start() {
    clusters.alpha = options.alpha;
    clusters.converge(kRoughSlack);
    // Pruning may have left room for clusters elsewhere.
    const Index room = options.max_clusters - clusters.n;
    if (options.alpha == 1 && room > 0 &&
        adder.try_adding(fresh_seed(), room + 1, kSwapCandidateSteps)) {
      clusters.converge(kRoughSlack);
    }
    clusters.shrink();
    return save_if_best();
  }

  // A random encoder, after some sweeps. If `annealed`, β rises through them from where the trivial
  // encoder turns unstable, so that clusters form along the table's main directions first.
  IB_STEP void start_at_random(Index n_clusters, bool annealed) {
    if (annealed && onset.spectral == kInfinity) {
      onset.spectral = 1 / onset.correlation.squared_correlation();
    }
    const double span =
        annealed ? Team::log(greater(clusters.beta / (kAnnealingStart * onset.spectral), 1.0)) : 0;
    const int steps = annealed ? kAnnealingSweeps : kRandomSweeps;
    const std::uint64_t seed = fresh_seed();
    clusters.start_from_encoder(n_clusters, [=](Index x, Index z) {
      const double chance = random_unit(seed, x * n_clusters + z);
      return chance * chance * chance;
    });
    for (int step = 0; step < steps && !clusters.exhausted(); ++step) {
      const double time = double(step) / steps;
      clusters.sweep(clusters.beta * Team::exp(span * (time * time - 1)), 1);
      clusters.advance();
    }
    clusters.reset();
  }

  // A row tends to stay in its cluster because it is part of that decoder. Spreading a random share
  // of the rows over all clusters, again and again, lets them choose as if they had been left out.
  IB_STEP void reassign_rows(std::uint64_t seed) {
    const Span<double> is_spread = clusters.remainder;
    for (int step = 0; step < kReassignRounds && !clusters.exhausted(); ++step) {
      const double share = kReassignedShare * (1 - double(step) / kReassignRounds);
      team.rows(1, table.wide_x / 4, [&](Index, auto& lanes) {
        lanes.each_scalar(table.wide_x,
                          [&](Index x) { is_spread[x] = random_unit(seed + step, x) < share; });
      });
      team.rows(clusters.n, table.wide_x / 8, [&](Index z, auto& lanes) {
        const Span<double> q = clusters.encoder[z];
        const double weight = clusters.weight[z];
        lanes.each(table.wide_x, [&](auto x) { q[x] += is_spread[x] * (weight - q[x]); });
      });
      team.backward(table, clusters.n, clusters.encoder, clusters.joint);
      clusters.decode(clusters.state);
      clusters.sweep(clusters.beta, clusters.alpha);
    }
    clusters.advance();
    clusters.reset();
  }
};

}  // namespace ib
