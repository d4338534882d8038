// The default solver: iterate to a local optimum, then add a cluster wherever one would help.
//
// With α = 1 and no limit on the clusters the problem is convex in the set of decoders, and a
// solution that no new decoder can improve is the global optimum. Otherwise it takes the best of
// several starts. One PathSolver follows a path of falling β, each solution predicting the next.
//
// Its arrays have room for a fixed number of clusters. A caller may give it less than it could
// need: `solve` then says when it wants more, and a larger PathSolver takes over.
#pragma once

#include "solver/restarts.hpp"

namespace ib {

// The most clusters that the solver may hold at once, of which it returns at most `max_clusters`.
IB_SHARED inline Index solver_capacity(Index n_x, Index max_clusters) {
  const Index wanted = greater(2 * max_clusters, lesser(n_x, kMinStartClusters));
  return lesser(n_x + n_x / 4, wanted) + kSpareClusters;
}

// Whether a start from a sample of so many rows is worth trying. Under a limit on the clusters, one
// that proves too small cannot be added to, so it must be cheaper still.
IB_SHARED inline bool tries_sample(Index sample, Index n_x, Index max_clusters) {
  const Index rows = lesser(n_x, solver_capacity(n_x, max_clusters));
  const Index factor = max_clusters < n_x ? kLimitedRowsPerSample : kRowsPerSample;
  return sample < kMaxStartRows && factor * sample < rows;
}

// The room to begin with, which is less than solver_capacity where a sample of the rows is tried.
IB_SHARED inline Index first_capacity(Index n_x, Index max_clusters, Index n_start) {
  const Index most = solver_capacity(n_x, max_clusters);
  const bool sampled = tries_sample(kSampleRows, n_x, max_clusters);
  return greater(sampled ? lesser(most, 2 * greater(Index(kSampleRows), n_start)) : most, n_start);
}

IB_SHARED inline Index solver_candidate_count(Index n_x, Index n_y, Index max_clusters,
                                              Index capacity) {
  const Index affordable = greater(capacity, kCandidateEntries / (n_x + n_y));
  const Index wanted =
      lesser(onset_candidate_count(n_x, n_y), kCandidatesPerCluster * max_clusters);
  return kBaseCandidates + lesser(wanted, affordable);
}

template <class Team>
struct PathSolver {
  using Table = typename Team::template Table<double>;

  Team& team;
  const Table& table;
  SolverOptions options;
  Index capacity, max_capacity;  // the room for clusters, and the most that could be needed
  Candidates<Team> candidates;
  DecoderDistances<Team> distances;
  Onset<Team> onset;
  AcceleratedIteration<Team> clusters;
  ClusterAdder<Team> adder;
  Restarts<Team> restarts;
  double previous_beta = -1, previous_step = 0, checked_beta = -1, checked_relevance = 0;
  bool has_start = false, onset_known = false;
  Index sample_rows = kSampleRows;  // for the next cold start
  bool lacks_clusters = false;      // this β started from a sample that proved too small
  Index wanted_capacity = 0;        // after `solve` has run out of room
  Index sweeps_before = 0;          // at this β, by the solver that this one took over from

  // `capacity_` is at least first_capacity.
  IB_SHARED PathSolver(Team& team_, const Table& table_, Arena& arena,
                       const SolverOptions& options_, Index capacity_)
      : team(team_),
        table(table_),
        options(options_),
        capacity(capacity_),
        max_capacity(solver_capacity(table.n_x, options.max_clusters)),
        candidates(team, table, arena,
                   solver_candidate_count(table.n_x, table.n_y, options.max_clusters, capacity)),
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

  // Goes on from a solver that ran out of room. Call `solve` again with the same β.
  IB_SHARED void take_over(const PathSolver& smaller) {
    sample_rows = smaller.sample_rows;
    lacks_clusters = smaller.lacks_clusters;
    sweeps_before = smaller.clusters.stats.n_iter;
    restarts.seeds_used = smaller.restarts.seeds_used;
    clusters.n = smaller.clusters.n;
    copy_rows(team, clusters.state, smaller.clusters.state, clusters.n, clusters.width);
    if (clusters.n > 0) keep_start();
  }

  // Returns false if it needs `wanted_capacity` to go on. Otherwise it leaves the solution in
  // `clusters`, listed from the heaviest to the lightest. Pass `more` if another β follows.
  IB_SHARED bool solve(double beta, bool more = false) {
    const Stats before = clusters.stats;
    clusters.stats = {};
    clusters.stats.n_iter = sweeps_before;
    clusters.beta = beta;
    clusters.alpha = options.alpha;
    // I(Y;Z) ≤ I(X;Z), so nothing beats one cluster up to β = 1.
    if (beta <= 1 || options.max_clusters == 1 || (onset_known && beta <= onset.stats.beta)) {
      clusters.make_trivial();
    } else {
      const bool has_previous = previous_beta > 0 && clusters.n > 1;
      const bool follows = has_previous && !loses_most_clusters(before);
      if (follows) {
        follow(before);
      } else {
        const bool cold = !has_start || previous_beta >= 0;
        if (has_previous) sample_rows = kSampleRows;
        if (cold && !start_cold()) return false;
        if (lacks_clusters && !grow_roughly()) return false;
        previous_step = 0;
        clusters.converge();
      }
      if (follows && more && recently_checked()) {
        clusters.stats.optimality = Optimality::unchecked;
      } else if (!improve(follows)) {
        return false;
      }
      if (clusters.stats.objective >= 0 && clusters.n > 1) clusters.make_trivial();
    }
    // The caller must learn that the points before this one were beaten.
    if (sweeps_before > 0) clusters.stats.optimality = Optimality::improved;
    sweeps_before = 0;
    lacks_clusters = adder.starts.thorough = false;
    previous_beta = beta;
    sort_descending(team, clusters.weight, clusters.n, clusters.order);
    return true;
  }

 private:
  static IB_SHARED Index with_spare(Index count) { return count + count / kSpareOneIn + 1; }

  // Whether there is room for `count` clusters, or all the room that can be needed.
  IB_SHARED bool has_room(Index count) {
    wanted_capacity = lesser(greater(count, 2 * capacity), max_capacity);
    return capacity >= lesser(count, max_capacity);
  }

  // Whether the present clusters leave room for new ones.
  IB_SHARED bool has_spare_room() {
    return clusters.exhausted() || has_room(with_spare(clusters.n));
  }

  // Returns false, and leaves no clusters, if it needs more room. A large table often needs far
  // fewer clusters than it has rows, so it starts from a sample of them.
  IB_SHARED bool start_cold() {
    for (; tries_sample(sample_rows, table.n_x, options.max_clusters);
         sample_rows *= kSampleGrowth) {
      clusters.n = 0;
      if (!has_room(sample_rows)) return false;
      restarts.start_at_rows(sample_rows);
      if (needs_all_rows(count_lone_rows())) {
        if (table.n_x <= kMaxStartRows) break;
        continue;
      }
      clusters.converge(kGrowingSlack);
      // At α = 1 the missing clusters can be added.
      const bool can_add = options.alpha == 1 && options.max_clusters >= table.n_x;
      const bool suffices = 2 * clusters.n < sample_rows;
      if (suffices || can_add) {
        lacks_clusters = !suffices;
        clusters.return_to_accepted();
        return true;
      }
    }
    return start_at_all_rows();
  }

  // From every row, or from kMaxStartRows of them. It returns as `start_cold` does.
  IB_STEP bool start_at_all_rows() {
    sample_rows = kMaxStartRows;
    lacks_clusters = false;
    clusters.n = 0;
    if (!has_room(with_spare(lesser(table.n_x, Index(kMaxStartRows))))) return false;
    restarts.start_at_rows();
    return true;
  }

  // Whether so many clusters are found sooner, and more surely, by starting from every row.
  IB_SHARED bool needs_all_rows(Index n_clusters) const {
    const double share = table.n_x <= kMaxStartRows ? kAllRowsShare : kMostRowsShare;
    return double(n_clusters) > share * double(lesser(table.n_x, max_capacity));
  }

  // How many rows would want a cluster to themselves, after two sweeps.
  IB_SHARED Index count_lone_rows() {
    clusters.sweep(clusters.beta, /*alpha=*/1);
    clusters.advance();
    clusters.sweep(clusters.beta, /*alpha=*/1);
    // So few sweeps can serve a row worse than one cluster would.
    const Index alone = lesser(adder.starts.count_lone_rows(), adder.starts.count_distinct_rows());
    clusters.advance();
    clusters.reset();
    return alone;
  }

  // Adds the clusters that are plainly missing, before any fine iteration. Returns false if it
  // needs more room.
  IB_STEP bool grow_roughly() {
    for (Index before = 0;;) {
      clusters.converge(kGrowingSlack, adder.effort.new_cluster_sweeps);
      const bool many =
          clusters.n > kMinGrownClusters && double(clusters.n) > kGrownShare * double(table.n_x);
      if (many && table.n_x <= kMaxStartRows) return start_at_all_rows();
      if (!has_spare_room()) return false;
      const bool grew = double(clusters.n) >= kClearGrowth * double(before);
      before = clusters.n;
      if (!grew || clusters.exhausted() ||
          !adder.try_adding(restarts.fresh_seed(), capacity, /*quick=*/true)) {
        clusters.return_to_accepted();
        return true;
      }
    }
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

  // The objective at this β of the encoder from the previous β, whose stats were `before`.
  IB_SHARED double previous_objective_here(const Stats& before) const {
    return before.objective - (clusters.beta - previous_beta) * before.relevance;
  }

  // Whether the many clusters of the previous β do worse here than one, and few rows would keep
  // their own. A fresh start is then quicker than sweeping them all until they fade.
  IB_SHARED bool loses_most_clusters(const Stats& before) {
    return options.alpha == 1 && is_large(table) && clusters.n > kManyClusters &&
           previous_objective_here(before) > 0 && !keeps_many_clusters();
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
    const double bound = previous_objective_here(before);
    clusters.converge(/*slack=*/1, kSweepsBeforePruning, share > 0 ? bound : kInfinity,
                      /*prune_last=*/false);
    previous_step = step;
  }

  // The optimality check: adds clusters or tries restarts, and records whether that helped.
  // Returns false if it needs more room.
  IB_SHARED bool improve(bool followed) {
    const double before = clusters.stats.objective;
    if (followed) clusters.finish();
    restarts.forget();
    adder.starts.thorough = lacks_clusters;
    if (options.alpha == 1) grow();
    if (!has_spare_room()) return false;
    if (clusters.n > options.max_clusters || options.alpha < 1) {
      restarts.run(followed);
      previous_step = 0;
      if (options.alpha == 1 && clusters.stats.objective >= 0) leave_trivial();
    }
    const bool gained = before - clusters.stats.objective > clusters.min_growth_gain();
    clusters.stats.optimality = gained ? Optimality::improved : Optimality::confirmed;
    checked_beta = clusters.beta;
    checked_relevance = clusters.stats.relevance;
    return has_spare_room();
  }

  // Takes a solution at α = 1 to one that no new cluster improves.
  IB_SHARED void grow() {
    if (clusters.stats.objective < 0 || keeps_many_clusters()) {
      add_clusters();
      if (clusters.stats.objective < 0 || !has_spare_room()) return;
    }
    leave_trivial();
    add_clusters();
  }

  // Clusters that do worse than one often lack only a broad one. If many rows would keep their own
  // beside it, adding that one is quicker than finding them all again from the trivial solution.
  IB_SHARED bool keeps_many_clusters() {
    return is_large(table) && clusters.n > kManyClusters &&
           needs_all_rows(adder.starts.count_distinct_rows());
  }

  // Adds clusters until no candidate finds a place for one, or there are more than can be kept.
  IB_STEP void add_clusters() {
    const Index limit = options.max_clusters < table.n_x ? options.max_clusters : capacity;
    while (clusters.n > 1 && clusters.n <= limit && !clusters.exhausted() && has_spare_room()) {
      const double before = clusters.stats.objective;
      // Growing past the limit and shrinking back can end worse than this.
      if (limit < capacity) restarts.save_if_best();
      if (!adder.try_adding(restarts.fresh_seed(), capacity)) break;
      clusters.converge(/*slack=*/1, adder.effort.new_cluster_sweeps);
      if (before - clusters.stats.objective <= adder.starts.min_gain) break;
    }
    if (clusters.exhausted()) clusters.stats.converged = false;
  }

  // Just above the onset the gain is too faint for candidates to see, so the onset itself decides.
  IB_STEP void leave_trivial() {
    clusters.make_trivial();
    if (!onset_known) onset.find({});
    onset_known = true;
    if (clusters.beta > onset.stats.beta && adder.add_from_onset(onset, options.max_clusters - 1)) {
      clusters.converge(/*slack=*/1, adder.effort.new_cluster_sweeps);
    }
  }
};

}  // namespace ib
