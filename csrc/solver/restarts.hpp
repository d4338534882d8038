// The search for problems that are not convex: α < 1, or a limit on the clusters that binds.
//
// Sweeps stop in poor local optima there. A solution that is nearly hard is sought among hard
// clusterings, whose rows move exactly (solver/partition_search.hpp). A soft one gets random
// starts, swaps of new clusters for old, and sweeps that release rows from their clusters. The best
// solution of all is left in the clusters.
#pragma once

#include "solver/add_clusters.hpp"
#include "solver/partition_search.hpp"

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
  Index limit;  // on the clusters: the caller's, or as many as there is room for
  PartitionSearch<Team> hard;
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
        limit(lesser(options.max_clusters, clusters.capacity)),
        hard(team, table, arena, may_be_nonconvex() ? limit : 0),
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
    const bool limited = clusters.n > options.max_clusters;
    clusters.shrink();
    save_if_best();
    if (options.alpha < 1 && !clusters.exhausted()) try_merging_rows(followed);
    const Index n = limited ? limit : lesser(n_saved + 1, limit);
    // One cluster could give way to either kind of solution.
    const bool unknown = clusters.n == 1 && options.alpha > 0;
    const double soft_share = softness();
    const bool hard_helps = may_be_nonconvex() && soft_share < kMostlySoft && !rows_are_light();
    if (hard_helps && in_time()) try_hard_starts(n, followed, limited, soft_share);
    const bool needs_several = !followed && (unknown || !hard_helps);
    if (soft_share > kNearlyHard || unknown)
      try_soft_starts(n, followed, needs_several ? kMinRestarts : 1);
    if (hard_helps && limited && is_large(table) && soft_share > kLeastReleaseSoftness) {
      const Index rounds = followed ? kWarmReleaseRounds : kReleaseRounds;
      for (Index round = 0; round < rounds && in_time(); ++round) try_releasing_rows();
    }
    if (hard_helps && in_time()) try_moving_rows();
    restore();
    clusters.alpha = options.alpha;
    clusters.converge();
  }

 private:
  // Otherwise `hard` has no memory, and `run` only meets a passing excess of clusters over rows.
  IB_SHARED bool may_be_nonconvex() const {
    return options.alpha < 1 || options.max_clusters < table.n_x;
  }

  // Half of the sweeps are kept for the best solution.
  IB_SHARED bool in_time() const { return 2 * clusters.stats.n_iter < options.max_iter; }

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
        adder.try_adding(fresh_seed(), room + 1, /*quick=*/true)) {
      clusters.converge(kRoughSlack);
    }
    clusters.shrink();
    return save_if_best();
  }

  // For α < 1, where the count of clusters is not known: starts that come down to it from above.
  IB_STEP void try_merging_rows(bool followed) {
    if (followed) {
      start_at_rows();
      try_start();
    }
    clusters.alpha = 1;
    start_at_rows();
    clusters.converge(kRoughSlack);
    // A cluster for every row can be a local optimum that is worse than one cluster.
    if (clusters.stats.objective >= 0) {
      clusters.make_trivial();
      for (int round = 0; round < kRegrowthRounds && in_time(); ++round) {
        if (!adder.try_adding(fresh_seed(), clusters.capacity, /*quick=*/true)) break;
        clusters.converge(kRoughSlack);
      }
    }
    clusters.return_to_accepted();
    try_start();
  }

  // H(Z|X) / H(Z) of the present solution.
  IB_SHARED double softness() const {
    const double entropy = -team.short_sum(
        clusters.n, [&](Index z) { return clusters.weight[z] * Team::log(clusters.weight[z]); });
    return clusters.n > 1 && entropy > 0 ? 1 - clusters.stats.complexity / entropy : 0.0;
  }

  // Whether a row weighs so little in its cluster's decoder that sweeps move it as freely as exact
  // moves would. It raises its own logit by about β (Z / X) exp KL[p(y|x) ‖ q(y|z)].
  IB_SHARED bool rows_are_light() {
    if (options.alpha < 1 || table.n_y == 2 || !is_large(table)) return false;
    const double mean_divergence = candidates.information() - clusters.stats.relevance;
    const double rows_per_cluster = double(table.n_x) / double(clusters.n);
    return clusters.beta * Team::exp(mean_divergence) < kLightRowLogit * rows_per_cluster;
  }

  // Searches for the best hard clustering, from `n` clusters, and starts from it.
  IB_STEP void try_hard_starts(Index n, bool followed, bool limited, double soft_share) {
    // Soft clusters pay only (1 − α) H(Z) for being many. At the full price, a hard clustering has
    // one cluster for a long way past the onset.
    hard.begin({limit, (1 - options.alpha) / clusters.beta});
    if (table.n_y == 2) {
      hard.try_intervals(lesser(2 * n, limit), fresh_seed());
      try_labels(hard.labels, hard.best.n_clusters);
      if (options.alpha == 1) return;
    }
    // The softer the solution, the less likely a hard start is to win, so large tables get fewer.
    const double promise = is_large(table) ? 1 - soft_share / kMostlySoft : 1.0;
    const Index most = followed ? kWarmHardStarts : kHardStarts;
    const Index usual = lesser(1 + Index(promise * double(most)), most);
    const Index budget =
        followed ? kUnlimitedHardBudget / kWarmRestartsOneIn : kUnlimitedHardBudget;
    const Index n_starts = limited ? usual : lesser(usual, budget / hard.pass_work(n));
    if (n_starts == 0) return;
    hard.try_random(n_starts, n, fresh_seed());
    hard.polish(saved_labels(), n_saved, fresh_seed());
    hard.refine(ceil_div(n_starts, kStartsPerRound), fresh_seed());
    try_labels(hard.labels, hard.best.n_clusters);
  }

  // Random starts of about `n` clusters, and then swaps, as many as the table's size allows.
  IB_STEP void try_soft_starts(Index n, bool followed, Index fewest) {
    const Index affordable = kRestartBudget / (n_saved * (table.n_x + table.n_y));
    const Index wanted = followed ? affordable / kWarmRestartsOneIn : affordable;
    const Index most = lesser(kRestartsPerRow * table.n_x, kMaxRestarts);
    const Index tries = greater(lesser(wanted, most), fewest);
    for (Index turn = 0; turn < tries && in_time(); ++turn) {
      // Annealed, plain and oversized starts take turns.
      const bool annealed = turn % 3 == 0, oversized = turn % 3 == 2;
      start_at_random(oversized ? lesser(clusters.capacity, n + n / 2 + 1) : n, annealed);
      try_start();
    }
    for (Index misses = 0; misses < 1 + tries / 2 && in_time();) {
      misses = try_swap(n) ? 0 : misses + 1;
    }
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

  // Adds clusters to the best solution, for others to be merged away. Returns whether that gained.
  IB_STEP bool try_swap(Index n) {
    restore();
    const std::uint64_t seed = fresh_seed();
    clusters.alpha = 1;
    clusters.converge(kRoughSlack);
    return adder.try_adding(seed, 1 + Index(seed % (1 + n / 2)), /*quick=*/true) && try_start();
  }

  // A row holds itself in its cluster through its own part in the decoder. Here a falling share of
  // the best solution's rows, drawn anew for each sweep, is spread over all clusters first, so that
  // they choose as if they had been left out. Unlike exact moves, this keeps the solution soft.
  IB_STEP void try_releasing_rows() {
    restore();
    clusters.sweep(clusters.beta, options.alpha);
    const Span<double> released = clusters.remainder;
    for (int step = 0; step < kReleaseSweeps && !clusters.exhausted(); ++step) {
      const double share = kReleasedShare * (1 - double(step) / kReleaseSweeps);
      const std::uint64_t seed = fresh_seed();
      team.each_scalar(table.wide_x, [&](Index x) { released[x] = random_unit(seed, x) < share; });
      team.rows(clusters.n, table.wide_x / 8, [&](Index z, auto& lanes) {
        const Span<double> q = clusters.encoder[z];
        const double weight = clusters.weight[z];
        lanes.each(table.wide_x, [&](auto x) { q[x] += released[x] * (weight - q[x]); });
      });
      team.backward(table, clusters.n, clusters.encoder, clusters.joint);
      clusters.decode(clusters.state);
      clusters.sweep(clusters.beta, options.alpha);
    }
    clusters.advance();
    clusters.reset();
    try_start();
  }

  // Moves single rows of the best solution, under the objective itself.
  IB_STEP void try_moving_rows() {
    hard.begin({limit, 1 / clusters.beta});
    hard.polish(saved_labels(), lesser(n_saved + 1, limit), fresh_seed());
    try_labels(hard.labels, hard.best.n_clusters);
  }

  // Returns each row's likeliest cluster in the best solution, in a trial's memory.
  IB_STEP Span<Label> saved_labels() {
    restore();
    clusters.sweep(clusters.beta, /*alpha=*/0);
    const Span<Label> labels = hard.trial_labels[0];
    team.each_scalar(table.n_x, [&](Index x) {
      Index z = 0;
      while (z + 1 < clusters.n && clusters.encoder[z][x] == 0) ++z;
      labels[x] = Label(z);
    });
    return labels;
  }

  IB_STEP void try_labels(Span<Label> labels, Index n_clusters) {
    if (clusters.exhausted()) return;
    const double blur = options.alpha * kLabelBlur / double(n_clusters);
    clusters.start_from_encoder(n_clusters,
                                [=](Index x, Index z) { return (labels[x] == z) + blur; });
    clusters.reset();
    try_start();
  }
};

}  // namespace ib
