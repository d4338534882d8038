// Removes the clusters that a solution does not need: it drops those whose share the others can
// take over, and merges those that cost less as one. Both work on the last sweep's solution.
#pragma once

#include "solver/decoder_distances.hpp"
#include "solver/momentum.hpp"

namespace ib {

template <class Team>
struct PrunedClusters : MovingClusters<Team> {
  using Base = MovingClusters<Team>;
  using Base::accepted, Base::growth_gain, Base::log_weight_total, Base::total_move, Base::velocity;
  using Base::encoder, Base::stats, Base::joint, Base::n, Base::next, Base::order, Base::state;
  using Base::table, Base::team, Base::weight, Base::width;

  DecoderDistances<Team>& distances;
  Span<double> conditional_entropy;     // each cluster's part of H(Z|X)
  Span<double> merge_gain;              // the fall in the objective if it merged with its partner
  Span<double> spare_weight;            // its q(z) if it looks droppable, else −1
  Span<double> remainder;               // for each x, the part of q(z|x) that is not yet dropped
  Span<Index> partner, follower, keep;  // `follower` links the clusters that merge into one
  double beta = 0, alpha = 1, base_tolerance = 0;
  bool clear_merges_only = false;  // a flat objective has not yet shown which clusters it keeps

  IB_SHARED PrunedClusters(Team& team_, const typename Base::Table& table_, Arena& arena,
                           Index capacity_, DecoderDistances<Team>& distances_)
      : Base(team_, table_, arena, capacity_),
        distances(distances_),
        conditional_entropy(arena.span<double>(capacity_)),
        merge_gain(arena.span<double>(capacity_)),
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

  // A cluster or candidate with c > 1 can lower the objective by about (c − 1) times the mass that
  // it could hold, however small its weight is now. Less than this is not worth pursuing.
  IB_SHARED double min_growth_gain() const {
    return greater(
        lesser(kMaxGainFactor * tolerance(), greater(kUsualGain, kMinGainFactor * tolerance())),
        kRoundingGain);
  }

  // Returns the total gain to be expected from clusters that are still growing, and marks those
  // that `drop` should try.
  IB_SHARED double measure_growth() {
    const Span<double> px = table.px;
    const double top = log_weight_total(), allowed = kDropLoss * tolerance();
    team.rows(n, table.wide_x / 8, [&](Index z, auto& lanes) {
      const Span<double> q = encoder[z];
      const double square = lanes.sum(table.wide_x, [&](auto x) { return px[x] * q[x] * q[x]; });
      const double own = Team::exp(state[z][table.wide_y] - top), total = weight[z];
      const double loss =
          total - own + (square - own * own) / 2;  // of dropping it, to second order
      const bool spare = alpha == 1 && loss < (total <= own ? allowed : 0.0);
      const double growth =
          alpha == 1 ? this->growth_of(lanes, z, own, total, total * total / square) : 0.0;
      lanes.once([&] {
        keep[z] = total > kTinyWeight;
        spare_weight[z] = spare ? own : -1.0;
        growth_gain[z] = growth;
      });
    });
    return team.short_sum(n, [&](Index z) { return growth_gain[z]; });
  }

  // Returns whether it removed any clusters from `accepted`. Call `measure_growth` first.
  IB_SHARED bool prune() {
    // Dropping changes the gains of merges. A large table risks that, to save a sweep, if few go.
    const Index dropped = drop();
    if (dropped == 0 || (is_large(table) && double(dropped) < kFewDropped * double(n))) {
      find_partners(alpha < 1 ? kMergePartners : 1);
      merge(-tolerance(), alpha < 1 ? ceil_div(n, kHardMergeOneIn) : n);
    }
    return compact();
  }

  // Merges up to `most` of the cheapest pairs in `accepted`, whatever they cost.
  IB_SHARED void force_merges(Index most) {
    find_partners(kMergePartners);
    team.each_scalar(n, [&](Index z) { keep[z] = 1; });
    merge(-kInfinity, most);
    compact();
  }

 private:
  // Clears `keep` for each cluster whose share the others can take over at no loss, and returns how
  // many are then cleared. Dropping z multiplies Z(x) by [1 − q(z|x)] / [1 − q(z)].
  IB_SHARED Index drop() {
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
      if (loss > kDropLoss * tolerance()) continue;
      left -= own;
      team.each(table.wide_x,
                [&](auto x) { remainder[x] = at_least(remainder[x] - q[x], kTinyWeight); });
      team.once([&] { keep[z] = 0; });
    }
    return Index(team.short_sum(n, [&](Index z) { return !keep[z]; }));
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
  // Where ClusterAdder can undo a mistake, more may join a pair: any, if nearly all gain by
  // merging, and otherwise those that are much lighter than their partner.
  IB_STEP void merge(double least, Index most) {
    if (team.short_max(n, [&](Index z) { return merge_gain[z]; }) < least) return;
    sort_descending(team, merge_gain, n, order);
    constexpr Index kAbsorbs = 2, kEnd = -1;
    const bool forced = least == -kInfinity;
    const auto gains = [&](Index z) { return merge_gain[z] >= least; };
    const bool undoable = !forced && alpha == 1;
    const bool many_to_one =
        undoable && n > kManyClusters && team.short_sum(n, gains) > kMostlyMergeable * double(n);
    const double light_share = undoable && is_large(table) ? kLightShare : 0.0;
    team.each_scalar(n, [&](Index z) {
      if (!keep[z]) partner[z] = kEnd;  // it was dropped
      follower[z] = kEnd;
    });
    team.once([&] {
      // A forced merge must be among the cheapest, not merely the cheapest still available.
      const Index reach = lesser(n, 2 * most);
      for (Index rank = 0, made = 0; rank < reach && made < most; ++rank) {
        const Index z = order[rank];
        if (keep[z] != 1) continue;
        const bool growing = greater(growth_gain[z], growth_gain[partner[z]]) > min_growth_gain();
        if ((!forced && merge_gain[z] < 0 && growing) || merge_gain[z] < least) continue;
        Index target = z, source = partner[z];
        if (keep[source] != 1) {
          target = keep[source] ? source : partner[source];
          if (target == kEnd) continue;
          const bool light = target == source && weight[z] < light_share * weight[target];
          if (!many_to_one && !light) continue;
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
  }

  IB_STEP bool compact() {
    const Index before = n;
    n = compact_rows(team, keep, n, width, [&](Index to, Index from, auto& lanes) {
      lanes.each(width, [&](auto y) {
        accepted[to][y] = accepted[from][y];
        velocity[to][y] = velocity[from][y];
        total_move[to][y] = total_move[from][y];
      });
      lanes.once([&] { this->run[to] = this->run[from]; });
    });
    return n < before;
  }
};

}  // namespace ib
