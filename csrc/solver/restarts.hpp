// Where the problem is not convex (α < 1, or a limit on the clusters that binds), several starts
// compete, and then changes to the best so far.
#pragma once

#include "solver/add_clusters.hpp"

namespace ib {

template <class Team>
struct Contest {
  // Challengers are compared at this multiple of the tolerance.
  static constexpr double kRough = 1e3;
  // A probe that only proposes a swap need not climb far: more steps found no better winners.
  static constexpr int kGlance = 5;
  static constexpr Index kMostRows = 2048;

  Team& team;
  const typename Team::template Table<double>& table;
  Relaxation<Team>& clusters;
  Probes<Team>& probes;
  Scout<Team>& scout;
  Onset<Team>& onset;
  const SolverOptions& options;
  Grid<double> saved;  // the best state so far
  Index n_saved = 0;
  double saved_objective = kInfinity;
  std::uint64_t draws = 0;

  IB_SHARED Contest(Scout<Team>& scout_, Onset<Team>& onset_, Arena& arena,
                    const SolverOptions& options_)
      : team(scout_.team),
        table(scout_.table),
        clusters(scout_.clusters),
        probes(scout_.probes),
        scout(scout_),
        onset(onset_),
        options(options_),
        saved(arena.grid<double>(clusters.capacity, clusters.width)) {}

  IB_SHARED std::uint64_t fresh_seed() { return random_bits(options.seed, draws++); }

  // A cluster for every row, or for an even sample of them.
  IB_STEP void start_at_rows(Index wanted = kMostRows) {
    const std::uint64_t seed = fresh_seed();
    const Index most = lesser(lesser(clusters.capacity, probes.capacity), wanted);
    probes.choose_rows(lesser(table.n_x, most), [&](Index, Index x) {
      return Team::log(random_unit(seed, x)) / table.px[x];
    });
    clusters.n = probes.n;
    const bool sampled = clusters.n < table.n_x;
    team.rows(clusters.n, table.wide_y, [&](Index z, auto& lanes) {
      const Index x = probes.source[z];
      probes.seed(lanes, x, sampled ? 1e-3 : 0.0, clusters.state[z]);
      clusters.set_log_weight(lanes, clusters.state[z], sampled ? 0.0 : Team::log(table.px[x]));
    });
    clusters.reset();
  }

  IB_SHARED void forget() { saved_objective = kInfinity, n_saved = 0; }

  // Saves the present solution if it is the best so far, and says whether it is clearly so.
  IB_STEP bool offer() {
    const double fall = saved_objective - clusters.figures.objective;
    if (fall > 0) {
      n_saved = clusters.n;
      saved_objective = clusters.figures.objective;
      copy_rows(team, saved, clusters.state, n_saved, clusters.width);
    }
    return fall > greater(kRough * clusters.tolerance(), -1e-3 * saved_objective);
  }

  // Leaves the winner in `clusters`, whose present solution competes with any offered since
  // `forget`. One that `followed` a neighbour along the curve is likely good, and gets fewer
  // challengers.
  IB_STEP void run(bool followed) {
    const Index limit = options.max_clusters;
    const bool limited = clusters.n > limit;
    clusters.shrink();
    offer();
    if (followed && !clusters.exhausted()) {
      start_at_rows();
      settle();
    }
    if (options.alpha < 1 && !clusters.exhausted()) {
      clusters.alpha = 1;
      start_at_rows();
      clusters.relax(kInfinity, kRough);
      clusters.extrapolate(clusters.velocity, 0);
      settle();
    }
    // Half of the sweeps are kept for the winner.
    const auto in_time = [&] { return 2 * clusters.figures.n_iter < options.max_iter; };
    // Small problems can afford more tries.
    const Index n = n_saved;
    const Index affordable = 100000 / (n * (table.n_x + table.n_y));
    const Index tries =
        greater(lesser(affordable / (followed ? 8 : 1), lesser(2 * table.n_x, Index(40))),
                Index(followed ? 1 : 3));
    for (Index turn = 0; turn < tries && in_time(); ++turn) {
      const Index size = limited ? limit : lesser(n_saved + 1, clusters.capacity);
      start_at_random(turn % 3 == 2 ? lesser(clusters.capacity, size + size / 2 + 1) : size,
                      turn % 3 == 1);
      settle();
    }
    for (Index turn = 0, misses = 0; misses < tries + 1 && in_time(); ++turn) {
      restore();
      const std::uint64_t seed = fresh_seed();
      clusters.alpha = turn % 2 ? 1 : options.alpha;
      clusters.relax(kInfinity, kRough);
      bool changed = true;
      if (turn % 2) {
        changed = scout.explore(seed, 1 + Index(seed % (1 + n / 2)), kGlance);
      } else {
        shake(seed);
      }
      misses = changed && settle() ? 0 : misses + 1;
    }
    restore();
    clusters.alpha = options.alpha;
    clusters.relax();
  }

 private:
  IB_STEP void restore() {
    clusters.n = n_saved;
    copy_rows(team, clusters.state, saved, n_saved, clusters.width);
    clusters.reset();
  }

  // Takes a challenger from `state` to a rough solution within the limit, and offers it.
  IB_STEP bool settle() {
    clusters.alpha = options.alpha;
    clusters.relax(kInfinity, kRough);
    // Pruning may have left room for clusters elsewhere.
    const Index room = options.max_clusters - clusters.n;
    if (options.alpha == 1 && room > 0 && scout.explore(fresh_seed(), room + 1, kGlance)) {
      clusters.relax(kInfinity, kRough);
    }
    clusters.shrink();
    return offer();
  }

  // A random encoder, after some sweeps. If `annealed`, β rises through them from where the trivial
  // encoder turns unstable, so that clusters form along the table's main directions first.
  IB_STEP void start_at_random(Index n_clusters, bool annealed) {
    if (annealed && onset.spectral == kInfinity) {
      onset.spectral = 1 / onset.spectrum.squared_correlation();
    }
    const double span =
        annealed ? Team::log(greater(clusters.beta / (1.2 * onset.spectral), 1.0)) : 0;
    const int steps = annealed ? 30 : 6;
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

  // A row holds on to its cluster through its own part in the decoder. Spreading a random share of
  // the rows over all clusters, again and again, lets them choose as if they had been left out.
  IB_STEP void shake(std::uint64_t seed) {
    const int steps = 12;
    const Span<double> forget = clusters.remainder;
    for (int step = 0; step < steps && !clusters.exhausted(); ++step) {
      const double share = 0.5 * (1 - double(step) / steps);
      team.rows(1, table.wide_x / 4, [&](Index, auto& lanes) {
        lanes.each_scalar(table.wide_x,
                          [&](Index x) { forget[x] = random_unit(seed + step, x) < share; });
      });
      team.rows(clusters.n, table.wide_x / 8, [&](Index z, auto& lanes) {
        const Span<double> q = clusters.encoder[z];
        const double weight = clusters.weight[z];
        lanes.each(table.wide_x, [&](auto x) { q[x] += forget[x] * (weight - q[x]); });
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
