// The default solver: relax, then add a cluster wherever a probe shows that one would help.
//
// With α = 1 and no limit on the clusters the problem is convex in the set of decoders, and a
// solution that no probe can improve is the global optimum. Otherwise several starts compete.
// One Search follows a path of β, best taken downward, each solution predicting the next.
#pragma once

#include "core/scout.hpp"

namespace ib {

// Clusters that a search may hold at once, of which it returns at most `max_clusters`.
IB_SHARED inline Index search_capacity(Index n_x, Index max_clusters) {
  return lesser(n_x + n_x / 4 + 8, greater(2 * max_clusters + 8, lesser(n_x, Index(64)) + 8));
}

IB_SHARED inline Index search_probe_count(Index n_x, Index n_y, Index max_clusters) {
  return KNOB(33, 96) + lesser(onset_probe_count(n_x, n_y), 4 * max_clusters);
}

template <class Team>
struct Search {
  using Table = typename Team::template Table<double>;

  // Challengers are compared at this multiple of the tolerance.
  static constexpr double kRough = 1e3;

  Team& team;
  const Table& table;
  SolverOptions options;
  Index capacity;
  Probes<Team> probes;
  Neighbours<Team> neighbours;
  Onset<Team> onset;
  Relaxation<Team> clusters;
  Scout<Team> scout;
  Grid<double> saved;  // the best state at this β, while others are tried
  Index n_saved = 0;
  double saved_objective = kInfinity;
  double previous_beta = -1, previous_step = 0, tested_beta = -1, tested_relevance = 0;
  bool warm = false, onset_known = false;
  std::uint64_t draws = 0;

  // `n_start` is the number of clusters in the start that the caller will give, if any.
  IB_SHARED Search(Team& team_, const Table& table_, Arena& arena, const SolverOptions& options_,
                   Index n_start)
      : team(team_),
        table(table_),
        options(options_),
        capacity(greater(search_capacity(table.n_x, options.max_clusters), n_start)),
        probes(team, table, arena, search_probe_count(table.n_x, table.n_y, options.max_clusters)),
        neighbours(team, table, arena, greater(capacity, probes.capacity)),
        onset(team, table, arena, probes, neighbours),
        clusters(team, table, arena, capacity, neighbours),
        scout(clusters, probes, arena),
        saved(arena.grid<double>(capacity, clusters.width)) {
    clusters.base_tolerance = options.tolerance;
    clusters.max_iter = options.max_iter;
  }

  // Call after one of clusters.start_*, so that the first β begins there.
  IB_SHARED void keep_start() {
    clusters.reset();
    warm = true;
  }

  // Leaves the solution in `clusters`, listed from the heaviest to the lightest. Pass
  // `more` if another β follows.
  IB_SHARED void solve(double beta, bool more = false) {
    const Figures before = clusters.figures;
    clusters.figures = {};
    clusters.beta = beta;
    clusters.alpha = options.alpha;
    saved_objective = kInfinity;
    // I(Y;Z) ≤ I(X;Z), so nothing beats one cluster up to β = 1.
    if (beta <= 1 || options.max_clusters == 1 || (onset_known && beta <= onset.figures.beta)) {
      make_trivial();
    } else {
      if (previous_beta > 0 && clusters.n > 1) {
        follow(before);
      } else {
        if (!warm || previous_beta >= 0) start_at_rows();
        clusters.relax();
      }
      if (!more || !just_tested()) improve();
      if (clusters.figures.objective >= 0 && clusters.n > 1) make_trivial();
    }
    previous_beta = beta;
    sort_descending(team, clusters.weight, clusters.n, clusters.order);
  }

 private:
  // On a very fine grid only every few points are tested. What a later test finds is carried back
  // to those between when the curve is reconciled.
  IB_SHARED bool just_tested() const {
    const double step = clusters.beta - tested_beta;
    return tested_beta > 0 && step * step < 4e-4 * tested_beta * tested_beta && clusters.n > 1 &&
           clusters.figures.objective < 0 &&
           step * (clusters.figures.relevance - tested_relevance) < KNOB(37, 1e-4);
  }

  IB_SHARED std::uint64_t fresh_seed() { return random_bits(options.seed, draws++); }

  IB_STEP void make_trivial() {
    const bool in_time = !clusters.exhausted();
    clusters.n = 1;
    team.each(clusters.width, [&](auto y) { clusters.state[0][y] = team.zero(); });
    clusters.reset();
    clusters.relax();
    clusters.figures.converged = in_time;
  }

  // A cluster for every row, or for an even sample of them.
  IB_STEP void start_at_rows() {
    const std::uint64_t seed = fresh_seed();
    const Index most = lesser(lesser(capacity, probes.capacity), Index(KNOB(0, 2048)));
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
    previous_step = 0;
  }

  // Continues the last step's change in the state, in proportion to the step in ln β.
  IB_SHARED void follow(const Figures& before) {
    const double step = Team::log(clusters.beta / previous_beta);
    const double reach = previous_step != 0 && options.alpha > 0 ? step / previous_step : 0.0;
    const double share = greater(lesser(reach, 1.5), 0.0) * KNOB(1, 1);
    clusters.extrapolate(clusters.drift, share);
    team.rows(clusters.n, clusters.width / 8, [&](Index z, auto& lanes) {
      lanes.each(clusters.width, [&](auto y) { clusters.drift[z][y] = lanes.zero(); });
    });
    const double bound = before.objective - (clusters.beta - previous_beta) * before.relevance;
    clusters.relax(share > 0 ? bound : kInfinity);
    previous_step = step;
  }

  IB_SHARED void improve() {
    if (options.alpha == 1) grow();
    if (clusters.n > options.max_clusters || options.alpha < 1) compete();
    tested_beta = clusters.beta;
    tested_relevance = clusters.figures.relevance;
  }

  // Adds clusters until no probe finds a place for one, or there are more than can be kept.
  IB_SHARED void grow() {
    for (Index misses = 0; misses < KNOB(2, 1) && !clusters.exhausted();) {
      if (clusters.n > options.max_clusters && options.max_clusters < table.n_x) return;
      if (clusters.figures.objective >= 0) make_trivial();
      const double before = clusters.figures.objective;
      const bool trivial = clusters.n == 1;
      if (!(trivial ? leave_trivial() : scout.explore(fresh_seed(), capacity))) {
        if (trivial) break;
        ++misses;
        continue;
      }
      clusters.relax(kInfinity, 1, KNOB(17, 8));
      misses = (trivial && clusters.n > 1) ||
                       before - clusters.figures.objective > KNOB(3, 1000) * clusters.tolerance()
                   ? 0
                   : misses + 1;
    }
    if (clusters.exhausted()) clusters.figures.converged = false;
  }

  // Saves the present solution if it is the best so far, and says whether it is clearly so.
  IB_STEP bool offer() {
    const double fall = saved_objective - clusters.figures.objective;
    if (fall > 0) {
      n_saved = clusters.n;
      saved_objective = clusters.figures.objective;
      copy_rows(team, saved, clusters.state, n_saved, clusters.width);
    }
    return fall > greater(kRough * clusters.tolerance(), -KNOB(40, 1e-3) * saved_objective);
  }

  IB_STEP void restore() {
    clusters.n = n_saved;
    copy_rows(team, clusters.state, saved, n_saved, clusters.width);
    clusters.reset();
  }

  // Where the problem is not convex, other starts compete, and then changes to the best so far.
  IB_STEP void compete() {
    const Index limit = options.max_clusters;
    const bool limited = clusters.n > limit, warm_start = previous_beta > 0;
    clusters.shrink_to(limit);
    offer();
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
    const Index n = greater(clusters.n, n_saved);
    const Index affordable = Index(KNOB(4, 1e5)) / (n * (table.n_x + table.n_y));
    const Index tries =
        greater(lesser(affordable, Index(KNOB(5, 16))), Index(3)) / (warm_start ? 2 : 1);
    for (Index turn = 0; turn < tries && in_time(); ++turn) {
      const Index size = limited ? limit : n_saved + 1;
      start_at_random(turn % 3 == 2 ? lesser(capacity, size + size / 2 + 1) : size, turn % 3 == 1);
      settle();
    }
    for (Index turn = 0, misses = 0; misses < tries + 1 && in_time(); ++turn) {
      restore();
      const std::uint64_t seed = fresh_seed();
      clusters.alpha = turn % 2 ? 1 : options.alpha;
      clusters.relax(kInfinity, kRough);
      bool changed = true;
      if (turn % 2) {
        changed = scout.explore(seed, 1 + Index(seed % (1 + n / 2)));
      } else {
        shake(seed);
      }
      misses = changed && settle() ? 0 : misses + 1;
    }
    restore();
    clusters.alpha = options.alpha;
    clusters.relax();
    previous_step = 0;
  }

  // Takes a challenger from `state` to a rough solution within the limit, and offers it.
  IB_STEP bool settle() {
    clusters.alpha = options.alpha;
    clusters.relax(kInfinity, kRough);
    clusters.shrink_to(options.max_clusters);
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
    clusters.start_at_random(n_clusters, fresh_seed());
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
    const int steps = KNOB(38, 12);
    const Span<double> forget = clusters.remainder;
    for (int step = 0; step < steps && !clusters.exhausted(); ++step) {
      const double share = KNOB(39, 0.5) * (1 - double(step) / steps);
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

  // Just above the onset the gain is too faint for a few probe steps, so the onset itself decides.
  IB_STEP bool leave_trivial() {
    if (!onset_known) onset.find({});
    onset_known = true;
    return clusters.beta > onset.figures.beta && scout.adopt_onset(onset);
  }
};

}  // namespace ib
