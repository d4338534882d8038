// The iteration at one β, made faster by momentum and by pruning (solver/pruning.hpp).
// It takes the clusters' state to a local optimum, and holds the default solver's rule for
// stopping.
//
// The momentum (solver/momentum.hpp) restarts whenever the objective rises. Between sweeps, the
// clusters that move most take further steps (solver/active_set.hpp). Stopping looks at the
// objective alone, since encoders keep moving along directions in which it is flat.
//
// On a nearly noiseless table the whole objective is flat: a nat of complexity gains only some
// g ≤ β − 1, and a plain sweep covers about the share g of the way. One sweep's fall then says
// little, so it is measured over the 1/√g sweeps in which momentum gathers speed.
#pragma once

#include "solver/active_set.hpp"
#include "solver/pruning.hpp"

namespace ib {

// Measures the fall of a flat objective over a window of sweeps.
struct FallWindow {
  Index length = 0;
  double start = kInfinity;  // the objective at the window's first sweep

  // Takes a sweep's objective. Returns the fall if it ends a window of more than `wanted` sweeps,
  // and otherwise infinity.
  IB_SHARED double add(double objective, double wanted) {
    if (length == 0) start = objective;
    if (double(++length) <= wanted) return kInfinity;
    length = 0;
    return start - objective;
  }
};

template <class Team>
struct AcceleratedIteration : PrunedClusters<Team> {
  using Base = PrunedClusters<Team>;
  using Base::alpha, Base::beta, Base::n, Base::stats, Base::table, Base::team;
  using Base::min_growth_gain, Base::return_to_accepted, Base::tolerance;

  ActiveSet<Team> active;
  Index max_iter = 0, limit = 0;
  bool partners_known = false;  // `partner` and `merge_gain` describe the present clusters

  IB_SHARED AcceleratedIteration(Team& team_, const typename Base::Table& table_, Arena& arena,
                                 Index capacity_, DecoderDistances<Team>& distances_)
      : Base(team_, table_, arena, capacity_, distances_), active(*this, arena) {}

  IB_SHARED bool exhausted() const { return stats.n_iter >= max_iter; }

  // Iterates from `state` until changes are below `slack` times the tolerance, pruning from sweep
  // `grace` on. The first sweep is undone if its objective exceeds `bound`. Afterwards the encoder
  // and the stats describe one solution. Unless `prune_last`, the caller must call `finish`.
  IB_STEP void converge(double slack = 1, Index grace = kSweepsBeforePruning,
                        double bound = kInfinity, bool prune_last = true) {
    double best = bound, last_fall = kInfinity;
    bool speculative = bound < kInfinity;  // `state` is an extrapolation, which may be undone
    bool comparable = false;               // `best` is an objective of the same clusters
    Index run = 0;                         // sweeps since the momentum restarted
    Index until_pruning = grace, interval = kMinPruningInterval;
    FallWindow window;
    partners_known = false;
    this->set_runs(0);
    double allowed_extra = alpha == 1 && is_large(table) ? kExtraMomentum : 0.0;
    for (Index n_sweeps = 1;; ++n_sweeps) {
      this->sweep(beta, alpha, comparable && last_fall < kSteadyFall);
      double fall = best - stats.objective;
      if (comparable && fall < 0) allowed_extra *= kExtraMomentumKept;
      if (speculative && fall < -tolerance() && !exhausted()) {
        run = 0;
        this->set_runs(0);
        last_fall = kInfinity;
        speculative = false;
        return_to_accepted();
        continue;
      }
      if (!comparable)
        fall = alpha == 1 ? kFirstFallFactor * (state_objective() - stats.objective) : kInfinity;
      best = stats.objective;
      this->accept();

      // With momentum, the distance left is about the last fall times the length of the run.
      const double gain = gain_per_nat();
      const bool flat = alpha == 1 && n > 1 && gain < kFlatGain;
      const double left =
          flat ? window.add(best, lesser(kWindowFactor / Team::sqrt(gain), kMaxWindow))
               : fall * double(1 + run);
      // On a flat objective, or one just above the onset, an overshoot is too faint to notice.
      const bool faint = flat || stats.complexity < kFlatComplexity;
      if (faint || n_sweeps > kExtraMomentumUntil) allowed_extra = 0;
      this->extra_momentum = n_sweeps >= kExtraMomentumFrom ? allowed_extra : 0.0;
      // More clusters than can be kept are only a stage on the way.
      const bool too_many = n > limit && limit < table.n_x;
      const double stage_slack = too_many && is_large(table) ? kExcessSlack : kRoughSlack;
      const double looseness = n > limit ? greater(slack, stage_slack) : slack;
      Goal goal{looseness * tolerance(), looseness * min_growth_gain(), /*only_growth=*/false};
      const bool at_rest = n == 1 || left <= goal.tolerance;
      const bool may_prune = n > 1 && (at_rest || --until_pruning <= 0);
      const bool growing = may_prune && this->measure_growth() > goal.least_growth;
      const bool settled = at_rest && !growing;
      goal.only_growth = at_rest && growing;
      stats.converged = settled;
      if (exhausted() || (settled && !prune_last)) return;

      // Momentum only disturbs an iteration that converges fast by itself.
      run = alpha > 0 && (run > 1 || flat || fall > kSlowConvergence * last_fall) ? run + 1 : 1;
      if (run == 1) this->set_runs(1);
      last_fall = fall;
      comparable = true;
      if (settled || until_pruning <= 0) {
        this->clear_merges_only = flat && !settled;
        const bool pruned = n > 1 && this->prune();
        this->clear_merges_only = false;
        partners_known = settled && !pruned && n > 1;
        if (settled && !pruned) return;
        interval = pruned ? kMinPruningInterval : lesser(2 * interval, kMaxPruningInterval);
        until_pruning = interval;
        if (pruned) {
          best = kInfinity;
          comparable = false;
        }
      }
      // Clusters that must yet be merged are not worth moving finely.
      if (comparable && alpha == 1 && is_large(table) && !too_many) {
        best -= active.iterate(beta, goal, run);
        if (window.length > 0) window.length += active.n_steps;
      }
      speculative = this->apply_momentum();
    }
  }

  // Goes on from the last solution, with a finer or rougher goal.
  IB_SHARED void resume(double slack = 1) {
    return_to_accepted();
    converge(slack);
  }

  // The last try at pruning, after an iteration that left it out.
  IB_SHARED void finish() {
    if (n == 1 || exhausted()) return;
    partners_known = !this->prune();
    if (!partners_known) resume();
  }

  // Merges the cheapest pairs, up to half of the excess over `limit` at a time.
  IB_STEP void shrink() {
    while (n > limit) {
      this->force_merges(lesser(ceil_div(n - limit, 2), ceil_div(n, kForcedMergeOneIn)));
      resume(n > limit ? kShrinkingSlack : kShrunkSlack);
    }
  }

  // One cluster, which is solved at once.
  IB_STEP void make_trivial() {
    const bool in_time = !exhausted();
    n = 1;
    team.each(this->width, [&](auto y) { this->state[0][y] = team.zero(); });
    this->reset();
    converge();
    stats.converged = in_time;
  }

 private:
  // The size of the objective for each nat of complexity. As I(Y;Z) ≤ I(X;Z), at most β − 1 of it
  // is gain.
  IB_SHARED double gain_per_nat() const {
    if (stats.complexity < kFlatComplexity) return beta - 1;
    const double size = greater(stats.objective, -stats.objective) + kObjectiveRounding;
    return lesser(beta - 1, size / stats.complexity);
  }

  // −Σ p(x) ln Z(x): at α = 1, the objective of `state` before the sweep improved its decoders.
  IB_SHARED double state_objective() {
    return this->log_weight_total() -
           team.sum(table.wide_x, [&](auto x) { return table.px[x] * this->log_partition[x]; });
  }
};

}  // namespace ib
