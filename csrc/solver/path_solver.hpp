// The default solver: relax, then add a cluster wherever a probe shows that one would help.
//
// With α = 1 and no limit on the clusters the problem is convex in the set of decoders, and a
// solution that no probe can improve is the global optimum. Otherwise several starts compete.
// One Search follows a path of β, best taken downward, each solution predicting the next.
#pragma once

#include "solver/restarts.hpp"

namespace ib {

// Clusters that a search may hold at once, of which it returns at most `max_clusters`.
IB_SHARED inline Index search_capacity(Index n_x, Index max_clusters) {
  return lesser(n_x + n_x / 4 + 8, greater(2 * max_clusters + 8, lesser(n_x, Index(64)) + 8));
}

IB_SHARED inline Index search_probe_count(Index n_x, Index n_y, Index max_clusters) {
  return 96 + lesser(onset_probe_count(n_x, n_y), 4 * max_clusters);
}

template <class Team>
struct Search {
  using Table = typename Team::template Table<double>;

  // Sweeps that new clusters have to settle in before they may be pruned.
  static constexpr Index kGrace = 8;

  Team& team;
  const Table& table;
  SolverOptions options;
  Index capacity;
  Probes<Team> probes;
  Neighbours<Team> neighbours;
  Onset<Team> onset;
  Relaxation<Team> clusters;
  Scout<Team> scout;
  Contest<Team> contest;
  double previous_beta = -1, previous_step = 0, tested_beta = -1, tested_relevance = 0;
  bool warm = false, onset_known = false;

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
        contest(scout, onset, arena, options) {
    clusters.base_tolerance = options.tolerance;
    clusters.max_iter = options.max_iter;
    clusters.limit = options.max_clusters;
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
    // I(Y;Z) ≤ I(X;Z), so nothing beats one cluster up to β = 1.
    if (beta <= 1 || options.max_clusters == 1 || (onset_known && beta <= onset.figures.beta)) {
      make_trivial();
    } else {
      const bool follows = previous_beta > 0 && clusters.n > 1;
      if (follows) {
        follow(before);
      } else {
        if (!warm || previous_beta >= 0) start_cold();
        previous_step = 0;
        clusters.relax();
      }
      if (follows && more && just_tested()) {
        clusters.figures.test = Test::skipped;
      } else {
        improve(follows);
      }
      if (clusters.figures.objective >= 0 && clusters.n > 1) make_trivial();
    }
    previous_beta = beta;
    sort_descending(team, clusters.weight, clusters.n, clusters.order);
  }

 private:
  // A tall table often needs far fewer clusters than it has rows, which a small sample reveals.
  IB_SHARED void start_cold() {
    constexpr Index kSample = 192;
    if (lesser(table.n_x, capacity) > 4 * kSample && table.n_x > 4 * table.n_y) {
      contest.start_at_rows(kSample);
      clusters.relax(kInfinity, 1e3);
      if (2 * clusters.n < kSample) return clusters.extrapolate(clusters.velocity, 0);
    }
    contest.start_at_rows();
  }

  // While the solution barely changes, on a fine grid or near saturation, its test is put off. If
  // the next one finds a fault, the caller goes back over the points that were skipped.
  IB_SHARED bool just_tested() const {
    const auto near = [](double a, double b, double share) {
      return greater(a - b, b - a) < share * b;
    };
    const bool fine = near(clusters.beta, tested_beta, lesser(0.05, 2e-4 * double(table.n_x)));
    // A hard partition stands still whether or not it is the best.
    return clusters.figures.objective < 0 && (fine || options.alpha == 1) &&
           near(clusters.figures.relevance, tested_relevance,
                fine ? 0.01 : lesser(1e-3, 5e-6 * double(table.n_x)));
  }

  IB_STEP void make_trivial() {
    const bool in_time = !clusters.exhausted();
    clusters.n = 1;
    team.each(clusters.width, [&](auto y) { clusters.state[0][y] = team.zero(); });
    clusters.reset();
    clusters.relax();
    clusters.figures.converged = in_time;
  }

  // Continues the last step's change in the state, in proportion to the step in ln β.
  IB_SHARED void follow(const Figures& before) {
    const double step = Team::log(clusters.beta / previous_beta);
    const double reach = previous_step != 0 && options.alpha > 0 ? step / previous_step : 0.0;
    const double share = greater(lesser(reach, 1.5), 0.0);
    clusters.extrapolate(clusters.drift, share);
    team.rows(clusters.n, clusters.width / 8, [&](Index z, auto& lanes) {
      lanes.each(clusters.width, [&](auto y) { clusters.drift[z][y] = lanes.zero(); });
    });
    const double bound = before.objective - (clusters.beta - previous_beta) * before.relevance;
    clusters.relax(share > 0 ? bound : kInfinity, 1, 3, false);
    previous_step = step;
  }

  IB_SHARED void improve(bool followed) {
    const double before = clusters.figures.objective;
    if (followed) clusters.finish();
    contest.forget();
    if (options.alpha == 1) grow();
    if (clusters.n > options.max_clusters || options.alpha < 1) {
      contest.run(followed);
      previous_step = 0;
      if (options.alpha == 1 && clusters.figures.objective >= 0) leave_trivial();
    }
    const bool gained = before - clusters.figures.objective > clusters.least_pressure();
    clusters.figures.test = gained ? Test::improved : Test::passed;
    tested_beta = clusters.beta;
    tested_relevance = clusters.figures.relevance;
  }

  // Adds clusters until no probe finds a place for one, or there are more than can be kept.
  IB_SHARED void grow() {
    if (clusters.figures.objective >= 0) leave_trivial();
    const Index limit = options.max_clusters < table.n_x ? options.max_clusters : capacity;
    while (clusters.n > 1 && clusters.n <= limit && !clusters.exhausted()) {
      const double before = clusters.figures.objective;
      // Growing past the limit and shrinking back can end worse than this.
      if (limit < capacity) contest.offer();
      if (!scout.explore(contest.fresh_seed(), capacity)) break;
      clusters.relax(kInfinity, 1, kGrace);
      if (before - clusters.figures.objective <= scout.bar) break;
    }
    if (clusters.exhausted()) clusters.figures.converged = false;
  }

  // Just above the onset the gain is too faint for probes to see, so the onset itself decides.
  IB_STEP void leave_trivial() {
    make_trivial();
    if (!onset_known) onset.find({});
    onset_known = true;
    if (clusters.beta > onset.figures.beta && scout.adopt_onset(onset, options.max_clusters - 1)) {
      clusters.relax(kInfinity, 1, kGrace);
    }
  }
};

}  // namespace ib
