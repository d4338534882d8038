// The iteration at one β, made faster by momentum and by dropping or merging needless clusters.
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
#include "solver/decoder_distances.hpp"

namespace ib {

template <class Team>
struct AcceleratedIteration : MovingClusters<Team> {
  using Base = MovingClusters<Team>;
  using Base::accepted, Base::extrapolate, Base::log_weight_total, Base::total_move, Base::velocity;
  using Base::encoder, Base::stats, Base::joint, Base::n, Base::next, Base::order, Base::state;
  using Base::table, Base::team, Base::weight, Base::width;

  DecoderDistances<Team>& distances;
  ActiveSet<Team> active;
  Span<double> conditional_entropy;     // each cluster's part of H(Z|X)
  Span<double> merge_gain;              // the fall in the objective if it merged with its partner
  Span<double> growth_gain;             // the fall to be expected if it grew
  Span<double> spare_weight;            // its q(z) if it looks droppable, else −1
  Span<double> remainder;               // for each x, the part of q(z|x) that is not yet dropped
  Span<Index> partner, follower, keep;  // `follower` links the clusters that merge into one
  double beta = 0, alpha = 1, base_tolerance = 0;
  Index max_iter = 0, limit = 0;
  bool partners_known = false;     // `partner` and `merge_gain` describe the present clusters
  bool clear_merges_only = false;  // a flat objective has not yet shown which clusters it keeps

  IB_SHARED AcceleratedIteration(Team& team_, const typename Base::Table& table_, Arena& arena,
                                 Index capacity_, DecoderDistances<Team>& distances_)
      : Base(team_, table_, arena, capacity_),
        distances(distances_),
        active(*this, arena),
        conditional_entropy(arena.span<double>(capacity_)),
        merge_gain(arena.span<double>(capacity_)),
        growth_gain(arena.span<double>(capacity_)),
        spare_weight(arena.span<double>(capacity_)),
        remainder(arena.span<double>(table.wide_x)),
        partner(arena.span<Index>(capacity_)),
        follower(arena.span<Index>(capacity_)),
        keep(arena.span<Index>(capacity_ + 1)) {}

  // Changes below this do not count. It shrinks with the objective, so that solutions just above
  // the onset keep their relative accuracy, and never falls below rounding.
  IB_SHARED double tolerance() const {
    const double size = greater(stats.objective, -stats.objective);
    return greater(lesser(base_tolerance, kRelativeTolerance * size),
                   kObjectiveRounding * (1 + beta * stats.relevance));
  }

  IB_SHARED bool exhausted() const { return stats.n_iter >= max_iter; }

  // A cluster or candidate with c > 1 can lower the objective by about (c − 1) times the mass that
  // it could hold, however small its weight is now. Less than this is not worth pursuing.
  IB_SHARED double min_growth_gain() const {
    return greater(
        lesser(kMaxGainFactor * tolerance(), greater(kUsualGain, kMinGainFactor * tolerance())),
        kRoundingGain);
  }

  // Iterates from `state` until changes are below `slack` times the tolerance, pruning from sweep
  // `grace` on. The first sweep is undone if its objective exceeds `bound`. Afterwards the encoder
  // and the stats describe one solution. Unless `prune_last`, the caller must call `finish`.
  IB_STEP void converge(double slack = 1, Index grace = kSweepsBeforePruning,
                        double bound = kInfinity, bool prune_last = true) {
    double best = bound, last_fall = kInfinity;
    bool speculative = bound < kInfinity, comparable = false;
    Index run = 0;  // sweeps since the momentum restarted
    Index until_pruning = grace, interval = kMinPruningInterval;
    Index window = 0;  // sweeps since the objective was `window_start`
    double window_start = kInfinity;
    partners_known = false;
    for (;;) {
      this->sweep(beta, alpha, comparable && last_fall < kSteadyFall);
      double fall = best - stats.objective;
      if (speculative && fall < -tolerance() && !exhausted()) {
        run = 0;
        last_fall = kInfinity;
        speculative = false;
        extrapolate(velocity, 0);
        continue;
      }
      if (!comparable)
        fall = alpha == 1 ? kFirstFallFactor * (state_objective() - stats.objective) : kInfinity;
      best = stats.objective;
      this->accept();
      // With momentum, the distance left is about the last fall times the length of the run.
      // More clusters than can be kept are only a stage on the way.
      const double looseness = n > limit ? greater(slack, kRoughSlack) : slack;
      bool settled = n == 1 || fall * double(1 + run) <= looseness * tolerance();
      const double gain = gain_per_nat();
      const bool flat = alpha == 1 && n > 1 && gain < kFlatGain;
      if (flat) {
        if (window == 0) window_start = stats.objective;
        const bool full = double(++window) > lesser(kWindowFactor / Team::sqrt(gain), kMaxWindow);
        settled = full && window_start - stats.objective <= looseness * tolerance();
        if (full) window = 0;
      }
      const bool pruning = n > 1 && (settled || --until_pruning <= 0);
      const bool growing = pruning && measure_growth() > looseness * min_growth_gain();
      const bool only_growing = settled && growing;
      if (growing) settled = false;
      stats.converged = settled;
      if (exhausted() || (settled && !prune_last)) return;
      // Momentum only disturbs an iteration that converges fast by itself.
      run = alpha > 0 && (run > 1 || flat || fall > kSlowConvergence * last_fall) ? run + 1 : 1;
      last_fall = fall;
      comparable = true;
      if (settled || until_pruning <= 0) {
        clear_merges_only = flat && !settled;
        const bool pruned = n > 1 && prune();
        clear_merges_only = false;
        partners_known = settled && !pruned && n > 1;
        if (settled && !pruned) return;
        interval = pruned ? kMinPruningInterval : lesser(2 * interval, kMaxPruningInterval);
        until_pruning = interval;
        if (pruned) {
          best = kInfinity;
          comparable = false;
        }
      }
      if (comparable && alpha == 1 && !flat && n >= kMinActiveClusters && is_large(table)) {
        best -= active.iterate(beta, run, tolerance(), only_growing ? growth_gain : Span<double>{});
      }
      speculative = run > 1;
      extrapolate(velocity, momentum_after(run));
    }
  }

  // The last try at pruning, after an iteration that left it out.
  IB_SHARED void finish() {
    if (n == 1 || exhausted()) return;
    partners_known = !prune();
    if (partners_known) return;
    extrapolate(velocity, 0);
    converge();
  }

  // Merges the cheapest pairs, up to half of the excess over `limit` at a time.
  IB_STEP void shrink() {
    while (n > limit) {
      find_partners(kMergePartners);
      merge(-kInfinity, lesser(ceil_div(n - limit, 2), ceil_div(n, kForcedMergeOneIn)));
      extrapolate(velocity, 0);
      converge(n > limit ? kShrinkingSlack : kShrunkSlack);
    }
  }

 private:
  // The size of the objective for each nat of complexity. As I(Y;Z) ≤ I(X;Z), at most β − 1 of it
  // is gain.
  IB_SHARED double gain_per_nat() const {
    if (stats.complexity < kFlatComplexity) return beta - 1;
    const double size = greater(stats.objective, -stats.objective) + kObjectiveRounding;
    return lesser(beta - 1, size / stats.complexity);
  }

  IB_SHARED bool prune() {
    const Index before = n;
    if (!drop()) {
      find_partners(alpha < 1 ? kMergePartners : 1);
      merge(-tolerance(), alpha < 1 ? ceil_div(n, kHardMergeOneIn) : n);
    }
    return n < before;
  }

  // −Σ p(x) ln Z(x): at α = 1, the objective of `state` before the sweep improved its decoders.
  IB_SHARED double state_objective() {
    return log_weight_total() -
           team.sum(table.wide_x, [&](auto x) { return table.px[x] * this->log_partition[x]; });
  }

  // Returns the total gain to be expected from clusters that are still growing, and marks those
  // that `drop` should try.
  IB_SHARED double measure_growth() {
    const Span<double> px = table.px;
    const double top = log_weight_total();
    team.rows(n, table.wide_x / 8, [&](Index z, auto& lanes) {
      const Span<double> q = encoder[z];
      const double square = lanes.sum(table.wide_x, [&](auto x) { return px[x] * q[x] * q[x]; });
      const double own = Team::exp(state[z][table.wide_y] - top), total = weight[z];
      const bool spare = alpha == 1 && total - own + (square - own * own) / 2 < 0;
      const bool grows = alpha == 1 && total > own && total > kTinyWeight;
      const double tail_rise = lanes.max(table.wide_y, [&](auto y) {
        return pick(next[z][y] < kLogTail, velocity[z][y], lanes.zero());
      });
      lanes.once([&] {
        keep[z] = total > kTinyWeight;
        spare_weight[z] = spare ? own : -1.0;
        growth_gain[z] = grows ? (1 - own / total) * total * total / square : 0.0;
        if (alpha == 1 && tail_rise > kTailMomentum * kTailRise)
          growth_gain[z] += kTailGain * total;
      });
    });
    return team.short_sum(n, [&](Index z) { return growth_gain[z]; });
  }

  // Removes empty clusters and, at α = 1, each whose share the others can take over at no loss:
  // dropping z multiplies Z(x) by [1 − q(z|x)] / [1 − q(z)].
  IB_SHARED bool drop() {
    const Span<double> px = table.px;
    const bool any = team.short_max(n, [&](Index z) { return spare_weight[z]; }) >= 0;
    bool started = false;
    double left = 1;
    for (Index z = 0; any && z < n; ++z) {
      const double own = spare_weight[z];
      if (!keep[z] || own < 0 || own > kMaxDroppedShare * left) continue;
      if (!started) team.each(table.wide_x, [&](auto x) { remainder[x] = 1.0 + 0.0 * px[x]; });
      started = true;
      const Span<double> q = encoder[z];
      const double loss = Team::log(1 - own / left) - team.sum(table.wide_x, [&](auto x) {
        return px[x] * Team::log(at_least(1.0 - q[x] / remainder[x], 0.0));
      });
      if (loss > 0) continue;
      left -= own;
      team.each(table.wide_x,
                [&](auto x) { remainder[x] = at_least(remainder[x] - q[x], kTinyWeight); });
      team.once([&] { keep[z] = 0; });
    }
    return compact();
  }

  // The exact fall in the objective if clusters a and b became one. It is negative if they must
  // wait.
  template <class Lanes>
  IB_SHARED IB_INLINE double gain_of_merging(Lanes& lanes, Index a, Index b) const {
    const double total = weight[a] + weight[b], scale = 1 / total;
    const Span<double> qa = encoder[a], qb = encoder[b], ja = joint[a], jb = joint[b];
    const double merged_entropy = alpha == 0 ? 0.0 : -lanes.sum(table.wide_x, [&](auto x) {
      const auto q = qa[x] + qb[x];
      return table.px[x] * q * Team::log(q);
    });
    const double merged_relevance = lanes.sum(table.wide_y, [&](auto y) {
      const auto mass = ja[y] + jb[y];
      return mass * Team::log(mass * scale * table.inverse_py[y] + kDecoderFloor);
    });
    const double entropy_fall = total * Team::log(total) - weight[a] * next[a][table.wide_y] -
                                weight[b] * next[b][table.wide_y];
    const double saving =
        entropy_fall - alpha * (conditional_entropy[a] + conditional_entropy[b] - merged_entropy);
    const double gain =
        saving - beta * (this->relevance[a] + this->relevance[b] - merged_relevance);
    const bool waits = clear_merges_only && saving > tolerance() && gain < kClearMerge * saving;
    return waits ? -saving : gain;
  }

  // Gives each cluster the best of `most_tries` partners to merge with, and the gain of that merge.
  // The first try has the nearest decoder; later ones also favour light clusters.
  IB_STEP void find_partners(Index most_tries) {
    const Index wide = Team::template pad<double>(n);
    team.once([&] {
      for (Index z = n; z < wide; ++z) weight[z] = 1;
    });
    team.rows(n, table.wide_x, [&](Index z, auto& lanes) {
      const Span<double> q = encoder[z];
      const double own = alpha == 0 ? 0.0 : -lanes.sum(table.wide_x, [&](auto x) {
        return table.px[x] * q[x] * Team::log(q[x]);
      });
      lanes.once([&] { conditional_entropy[z] = own; });
    });
    const Index tries = lesser(n - 1, most_tries);
    distances.compare(joint, weight, n, [&](Index z, Span<double> distance, auto& lanes) {
      Index chosen = z;
      double top = -kInfinity;
      for (Index attempt = 0; attempt < tries; ++attempt) {
        if (attempt == 1) {
          const double own = weight[z];
          lanes.each(wide,
                     [&](auto j) { distance[j] *= (weight[j] + kTinyWeight) / (weight[j] + own); });
        }
        const Index other = least_index(lanes, wide, [&](auto j) { return distance[j]; });
        const double gain = gain_of_merging(lanes, z, other);
        if (gain > top) {
          top = gain;
          chosen = other;
        }
        lanes.once([&] { distance[other] = kInfinity; });
      }
      lanes.once([&] {
        partner[z] = chosen;
        merge_gain[z] = top;
      });
    });
  }

  // Makes up to `most` merges that gain at least `least`. The gains of disjoint pairs add exactly.
  // In many dimensions most clusters have the same nearest neighbour, so few pairs are disjoint.
  // If nearly all gain by merging, and ClusterAdder can undo a mistake, more may join a pair.
  IB_STEP void merge(double least, Index most) {
    if (team.short_max(n, [&](Index z) { return merge_gain[z]; }) < least) return;
    sort_descending(team, merge_gain, n, order);
    constexpr Index kAbsorbs = 2, kEnd = -1;
    const bool forced = least == -kInfinity;
    const auto gains = [&](Index z) { return merge_gain[z] >= least; };
    const bool many_to_one = !forced && alpha == 1 && n > kManyClusters &&
                             team.short_sum(n, gains) > kMostlyMergeable * double(n);
    team.each_scalar(n, [&](Index z) {
      keep[z] = 1;
      follower[z] = kEnd;
    });
    team.once([&] {
      // A forced merge must be among the cheapest, not merely the cheapest still available.
      const Index reach = lesser(n, 2 * most);
      for (Index rank = 0, made = 0; rank < reach && made < most; ++rank) {
        const Index z = order[rank];
        const bool growing = greater(growth_gain[z], growth_gain[partner[z]]) > min_growth_gain();
        if ((!forced && merge_gain[z] < 0 && growing) || merge_gain[z] < least || keep[z] != 1)
          continue;
        Index target = z, source = partner[z];
        if (keep[source] != 1) {
          if (!many_to_one) continue;
          target = keep[source] ? source : partner[source];
          source = z;
        }
        keep[target] = kAbsorbs;
        keep[source] = 0;
        partner[source] = target;
        follower[source] = follower[target];
        follower[target] = source;
        ++made;
      }
    });
    team.rows(n, table.wide_y, [&](Index z, auto& lanes) {
      if (keep[z] != kAbsorbs) return;
      double total = weight[z];
      for (Index other = follower[z]; other != kEnd; other = follower[other]) {
        total += weight[other];
        const double part = weight[other] / total;
        lanes.each(table.wide_y, [&](auto y) { joint[z][y] += joint[other][y]; });
        lanes.each(width, [&](auto y) {
          velocity[z][y] += part * (velocity[other][y] - velocity[z][y]);
          total_move[z][y] += part * (total_move[other][y] - total_move[z][y]);
        });
      }
      log_decoder<Team, true>(lanes, table, joint[z], total, accepted[z]);
      this->set_log_weight(lanes, accepted[z], Team::log(total));
    });
    compact();
  }

  IB_STEP bool compact() {
    const Index before = n;
    n = compact_rows(team, keep, n, width, [&](Index to, Index from, auto& lanes) {
      lanes.each(width, [&](auto y) {
        accepted[to][y] = accepted[from][y];
        velocity[to][y] = velocity[from][y];
        total_move[to][y] = total_move[from][y];
      });
    });
    return n < before;
  }
};

}  // namespace ib
