// The default solver: iterate to a local optimum, then add a cluster wherever one would help.
//
// With α = 1 and no limit on the clusters the problem is convex in the set of decoders, and a
// solution that no new decoder can improve is the global optimum. Otherwise it takes the best of
// several starts. One PathSolver follows a path of falling β, each solution predicting the next.
#pragma once

#include "solver/restarts.hpp"

namespace ib {

// Clusters that the solver may hold at once, of which it returns at most `max_clusters`.
IB_SHARED inline Index solver_capacity(Index n_x, Index max_clusters) {
  const Index wanted = greater(2 * max_clusters, lesser(n_x, kMinStartClusters));
  return lesser(n_x + n_x / 4, wanted) + kSpareClusters;
}

IB_SHARED inline Index solver_candidate_count(Index n_x, Index n_y, Index max_clusters) {
  return kBaseCandidates +
         lesser(onset_candidate_count(n_x, n_y), kCandidatesPerCluster * max_clusters);
}

template <class Team>
struct PathSolver {
  using Table = typename Team::template Table<double>;

  Team& team;
  const Table& table;
  SolverOptions options;
  Index capacity;
  Candidates<Team> candidates;
  DecoderDistances<Team> distances;
  Onset<Team> onset;
  AcceleratedIteration<Team> clusters;
  ClusterAdder<Team> adder;
  Restarts<Team> restarts;
  double previous_beta = -1, previous_step = 0, checked_beta = -1, checked_relevance = 0;
  bool has_start = false, onset_known = false;

  // `n_start` is the number of clusters in the start that the caller will give, if any.
  IB_SHARED PathSolver(Team& team_, const Table& table_, Arena& arena,
                       const SolverOptions& options_, Index n_start)
      : team(team_),
        table(table_),
        options(options_),
        capacity(greater(solver_capacity(table.n_x, options.max_clusters), n_start)),
        candidates(team, table, arena,
                   solver_candidate_count(table.n_x, table.n_y, options.max_clusters)),
        distances(team, table, arena, greater(capacity, candidates.capacity)),
        onset(team, table, arena, candidates, distances),
        clusters(team, table, arena, capacity, distances),
        adder(clusters, candidates, arena),
        restarts(adder, onset, arena, options) {
    clusters.base_tolerance = options.tolerance;
    clusters.max_iter = options.max_iter;
    clusters.limit = options.max_clusters;
  }

  // Call after one of clusters.start_*, so that the first β begins there.
  IB_SHARED void keep_start() {
    clusters.reset();
    has_start = true;
  }

  // Leaves the solution in `clusters`, listed from the heaviest to the lightest. Pass
  // `more` if another β follows.
  IB_SHARED void solve(double beta, bool more = false) {
    const Stats before = clusters.stats;
    clusters.stats = {};
    clusters.beta = beta;
    clusters.alpha = options.alpha;
    // I(Y;Z) ≤ I(X;Z), so nothing beats one cluster up to β = 1.
    if (beta <= 1 || options.max_clusters == 1 || (onset_known && beta <= onset.stats.beta)) {
      make_trivial();
    } else {
      const bool follows = previous_beta > 0 && clusters.n > 1;
      if (follows) {
        follow(before);
      } else {
        if (!has_start || previous_beta >= 0) start_cold();
        previous_step = 0;
        clusters.converge();
      }
      if (follows && more && recently_checked()) {
        clusters.stats.optimality = Optimality::unchecked;
      } else {
        improve(follows);
      }
      if (clusters.stats.objective >= 0 && clusters.n > 1) make_trivial();
    }
    previous_beta = beta;
    sort_descending(team, clusters.weight, clusters.n, clusters.order);
  }

 private:
  // A tall table often needs far fewer clusters than it has rows, which a small sample reveals.
  IB_SHARED void start_cold() {
    if (lesser(table.n_x, capacity) > kTall * kSampleRows && table.n_x > kTall * table.n_y) {
      restarts.start_at_rows(kSampleRows);
      clusters.converge(kRoughSlack);
      if (2 * clusters.n < kSampleRows) return clusters.extrapolate(clusters.velocity, 0);
    }
    restarts.start_at_rows();
  }

  // Whether the optimality check can be put off, because the solution has barely changed since the
  // last. If the next check finds a gain, the caller goes back over the unchecked points.
  IB_SHARED bool recently_checked() const {
    const auto near = [](double a, double b, double share) {
      return greater(a - b, b - a) < share * b;
    };
    const bool fine =
        near(clusters.beta, checked_beta, lesser(kNearBeta, kNearBetaPerRow * double(table.n_x)));
    // With α < 1 an unchanged relevance does not show that the solution is still optimal.
    return clusters.stats.objective < 0 && (fine || options.alpha == 1) &&
           near(clusters.stats.relevance, checked_relevance,
                fine ? kNearRelevance
                     : lesser(kSameRelevance, kSameRelevancePerRow * double(table.n_x)));
  }

  IB_STEP void make_trivial() {
    const bool in_time = !clusters.exhausted();
    clusters.n = 1;
    team.each(clusters.width, [&](auto y) { clusters.state[0][y] = team.zero(); });
    clusters.reset();
    clusters.converge();
    clusters.stats.converged = in_time;
  }

  // Continues the last step's change in the state, in proportion to the step in ln β.
  IB_SHARED void follow(const Stats& before) {
    const double step = Team::log(clusters.beta / previous_beta);
    const double reach = previous_step != 0 && options.alpha > 0 ? step / previous_step : 0.0;
    const double share = greater(lesser(reach, kMaxPrediction), 0.0);
    clusters.extrapolate(clusters.total_move, share);
    team.rows(clusters.n, clusters.width / 8, [&](Index z, auto& lanes) {
      lanes.each(clusters.width, [&](auto y) { clusters.total_move[z][y] = lanes.zero(); });
    });
    const double bound = before.objective - (clusters.beta - previous_beta) * before.relevance;
    clusters.converge(/*slack=*/1, kSweepsBeforePruning, share > 0 ? bound : kInfinity,
                      /*prune_last=*/false);
    previous_step = step;
  }

  // The optimality check: adds clusters or tries restarts, and records whether that helped.
  IB_SHARED void improve(bool followed) {
    const double before = clusters.stats.objective;
    if (followed) clusters.finish();
    restarts.forget();
    if (options.alpha == 1) grow();
    if (clusters.n > options.max_clusters || options.alpha < 1) {
      restarts.run(followed);
      previous_step = 0;
      if (options.alpha == 1 && clusters.stats.objective >= 0) leave_trivial();
    }
    const bool gained = before - clusters.stats.objective > clusters.min_growth_gain();
    clusters.stats.optimality = gained ? Optimality::improved : Optimality::confirmed;
    checked_beta = clusters.beta;
    checked_relevance = clusters.stats.relevance;
  }

  // Adds clusters until no candidate finds a place for one, or there are more than can be kept.
  IB_SHARED void grow() {
    if (clusters.stats.objective >= 0) leave_trivial();
    const Index limit = options.max_clusters < table.n_x ? options.max_clusters : capacity;
    while (clusters.n > 1 && clusters.n <= limit && !clusters.exhausted()) {
      const double before = clusters.stats.objective;
      // Growing past the limit and shrinking back can end worse than this.
      if (limit < capacity) restarts.save_if_best();
      if (!adder.try_adding(restarts.fresh_seed(), capacity)) break;
      clusters.converge(/*slack=*/1, kSweepsForNewClusters);
      if (before - clusters.stats.objective <= adder.min_gain) break;
    }
    if (clusters.exhausted()) clusters.stats.converged = false;
  }

  // Just above the onset the gain is too faint for candidates to see, so the onset itself decides.
  IB_STEP void leave_trivial() {
    make_trivial();
    if (!onset_known) onset.find({});
    onset_known = true;
    if (clusters.beta > onset.stats.beta && adder.add_from_onset(onset, options.max_clusters - 1)) {
      clusters.converge(/*slack=*/1, kSweepsForNewClusters);
    }
  }
};

}  // namespace ib
