// The accelerated iteration at one β: momentum, and the removal of clusters that are not needed.
//
// Momentum (Nesterov's, with the extra step of the optimised gradient method) acts on the
// log-decoder and the log-weights, and restarts whenever the objective rises.
// The rule for stopping looks at the objective alone, since encoders drift along flat directions.
#pragma once

#include "solver/iteration.hpp"
#include "solver/decoder_distances.hpp"

namespace ib {

template <class Team>
struct Relaxation : Clusters<Team, double, true> {
  using Base = Clusters<Team, double, true>;
  using Base::encoder, Base::figures, Base::joint, Base::n, Base::next, Base::order, Base::state;
  using Base::table, Base::team, Base::weight, Base::width;

  Neighbours<Team>& neighbours;
  Grid<double> anchor;    // the plain successor of the best state so far
  Grid<double> velocity;  // the anchor's last move, and a share of the plain step in it
  Grid<double> drift;     // its moves since the solution at the previous β
  Span<double> noise, merit, pressure, remainder;
  Span<Index> partner, follower, keep;
  double beta = 0, alpha = 1, base_tolerance = 0;
  Index max_iter = 0, limit = 0;
  bool priced = false;  // `partner` and `merit` describe the present clusters

  IB_SHARED Relaxation(Team& team_, const typename Base::Table& table_, Arena& arena,
                       Index capacity_, Neighbours<Team>& neighbours_)
      : Base(team_, table_, arena, capacity_),
        neighbours(neighbours_),
        anchor(arena.grid<double>(capacity_, width)),
        velocity(arena.grid<double>(capacity_, width)),
        drift(arena.grid<double>(capacity_, width)),
        noise(arena.span<double>(capacity_)),
        merit(arena.span<double>(capacity_)),
        pressure(arena.span<double>(capacity_)),
        remainder(arena.span<double>(table.wide_x)),
        partner(arena.span<Index>(capacity_)),
        follower(arena.span<Index>(capacity_)),
        keep(arena.span<Index>(capacity_ + 1)) {}

  // Changes below this do not count. It shrinks with the objective, so that solutions just above
  // the onset keep their relative accuracy, and never falls below rounding.
  IB_SHARED double tolerance() const {
    const double size = greater(figures.objective, -figures.objective);
    return greater(lesser(base_tolerance, 1e-6 * size), 1e-15 * (1 + beta * figures.relevance));
  }

  IB_SHARED bool exhausted() const { return figures.n_iter >= max_iter; }

  // Forgets the past of clusters from `first` on, whose `state` is new.
  IB_STEP void reset(Index first = 0) {
    team.rows(n - first, width / 4, [&](Index i, auto& lanes) {
      const Index z = first + i;
      lanes.each(width, [&](auto y) {
        anchor[z][y] = state[z][y];
        drift[z][y] = velocity[z][y] = 0.0 * state[z][y];
      });
    });
  }

  // state = anchor + step · direction, normalised.
  IB_STEP void extrapolate(Grid<double> direction, double step) {
    if (step == 0) return copy_rows(team, state, anchor, n, width);
    team.rows(n, width, [&](Index z, auto& lanes) {
      const Span<double> out = state[z], from = anchor[z], along = direction[z];
      const double total = lanes.sum(table.wide_y, [&](auto y) {
        out[y] = at_most(at_least(from[y] + step * along[y], -60.0), 680.0);
        return table.py[y] * Team::exp(out[y]);
      });
      const double shift = Team::log(total);
      lanes.each(table.wide_y, [&](auto y) { out[y] -= shift; });
      this->set_log_weight(lanes, out, from[table.wide_y] + step * along[table.wide_y]);
    });
  }

  // A cluster or probe with c > 1 can lower the objective by about (c − 1) times the mass that it
  // could hold, however small its weight is now. Less than this is not worth pursuing.
  IB_SHARED double least_pressure() const {
    return greater(lesser(1000 * tolerance(), greater(2e-6, 200 * tolerance())), 3e-10);
  }

  // Iterates from `state` to convergence, or to changes below `slack` times the tolerance, and
  // prunes from sweep `grace` on. The first sweep is undone if its objective exceeds `bound`.
  // Ends on a sweep whose results stand; unless `thorough`, without the last try at pruning.
  IB_STEP void relax(double bound = kInfinity, double slack = 1, Index grace = 3,
                     bool thorough = true) {
    double best = bound, last_fall = kInfinity;
    bool speculative = bound < kInfinity, comparable = false;
    Index run = 0, until_pruning = grace, interval = 2;
    priced = false;
    for (;;) {
      this->sweep(beta, alpha, comparable && last_fall < 1e-3);
      double fall = best - figures.objective;
      if (speculative && fall < -tolerance() && !exhausted()) {
        run = 0;
        last_fall = kInfinity;
        speculative = false;
        extrapolate(velocity, 0);
        continue;
      }
      if (!comparable) fall = alpha == 1 ? 4 * (state_objective() - figures.objective) : kInfinity;
      best = figures.objective;
      accept();
      // With momentum, the distance left is about the last fall times the length of the run.
      // More clusters than can be kept are only a stage on the way.
      const double ease = n > limit ? greater(slack, 1e3) : slack;
      bool calm = n == 1 || fall * double(1 + run) <= ease * tolerance();
      const bool pruning = n > 1 && (calm || --until_pruning <= 0);
      if (pruning && weigh() > ease * least_pressure()) calm = false;
      figures.converged = calm;
      if (exhausted() || (calm && !thorough)) return;
      // Momentum only disturbs an iteration that converges fast by itself.
      run = alpha > 0 && (run > 1 || fall > 0.05 * last_fall) ? run + 1 : 1;
      last_fall = fall;
      comparable = true;
      if (calm || until_pruning <= 0) {
        const bool pruned = n > 1 && prune();
        priced = calm && !pruned && n > 1;
        if (calm && !pruned) return;
        until_pruning = interval = pruned ? 2 : lesser(2 * interval, Index(16));
        if (pruned) {
          best = kInfinity;
          comparable = false;
        }
      }
      speculative = run > 1;
      extrapolate(velocity, double(run - 1) / double(run + 2));
    }
  }

  // The last try at pruning, after a relaxation that left it out.
  IB_SHARED void finish() {
    if (n == 1 || exhausted()) return;
    priced = !prune();
    if (priced) return;
    extrapolate(velocity, 0);
    relax();
  }

  // Merges the cheapest pairs, up to half of the excess over `limit` at a time.
  IB_STEP void shrink() {
    while (n > limit) {
      price_merges(true);
      merge(-kInfinity, lesser(ceil_div(n - limit, 2), ceil_div(n, 4)));
      extrapolate(velocity, 0);
      relax(kInfinity, n > limit ? 1e5 : 1e2);
    }
  }

  // ln Σ q(z) in `state`, which momentum and pruning leave unnormalised.
  IB_STEP double log_weight_total() const {
    const auto own = [&](Index z) { return state[z][table.wide_y]; };
    const double top = team.short_max(n, own);
    return top + Team::log(team.short_sum(n, [&](Index z) { return Team::exp(own(z) - top); }));
  }

 private:
  IB_SHARED void accept() {
    team.rows(n, width / 4, [&](Index z, auto& lanes) {
      const Span<double> fresh = next[z], old = anchor[z], move = velocity[z], total = drift[z];
      lanes.each(width, [&](auto y) {
        total[y] += fresh[y] - old[y];
        move[y] = (fresh[y] - old[y]) + 0.7 * (fresh[y] - state[z][y]);
        old[y] = fresh[y];
      });
    });
  }

  IB_SHARED bool prune() {
    const Index before = n;
    if (!drop()) {
      price_merges(alpha < 1);
      merge(-tolerance(), alpha < 1 ? ceil_div(n, 8) : n);
    }
    return n < before;
  }

  // −Σ p(x) ln Z(x): at α = 1, the objective of `state` before the sweep improved its decoders.
  IB_SHARED double state_objective() {
    return log_weight_total() -
           team.sum(table.wide_x, [&](auto x) { return table.px[x] * this->log_partition[x]; });
  }

  // Finds the clusters that `drop` should try, and returns the sum of the pressures to grow.
  IB_SHARED double weigh() {
    const Span<double> px = table.px;
    const double top = log_weight_total();
    team.rows(n, table.wide_x / 8, [&](Index z, auto& lanes) {
      const Span<double> q = encoder[z];
      const double square = lanes.sum(table.wide_x, [&](auto x) { return px[x] * q[x] * q[x]; });
      const double own = Team::exp(state[z][table.wide_y] - top), total = weight[z];
      const bool spare = alpha == 1 && total - own + (square - own * own) / 2 < 0;
      const bool grows = alpha == 1 && total > own && total > 1e-100;
      const double tail_rise = lanes.max(table.wide_y, [&](auto y) {
        return pick(next[z][y] < kLogTail, velocity[z][y], lanes.zero());
      });
      lanes.once([&] {
        keep[z] = total > 1e-100;
        merit[z] = spare ? own : -1.0;
        pressure[z] = grows ? (1 - own / total) * total * total / square : 0.0;
        if (alpha == 1 && tail_rise > 4 * kTailRise) pressure[z] += 0.01 * total;
      });
    });
    return team.short_sum(n, [&](Index z) { return pressure[z]; });
  }

  // Removes empty clusters and, at α = 1, each whose share the others can take over at no loss:
  // dropping z multiplies Z(x) by [1 − q(z|x)] / [1 − q(z)].
  IB_SHARED bool drop() {
    const Span<double> px = table.px;
    const bool any = team.short_max(n, [&](Index z) { return merit[z]; }) >= 0;
    bool started = false;
    double left = 1;
    for (Index z = 0; any && z < n; ++z) {
      const double own = merit[z];
      if (!keep[z] || own < 0 || own > 0.5 * left) continue;
      if (!started) team.each(table.wide_x, [&](auto x) { remainder[x] = 1.0 + 0.0 * px[x]; });
      started = true;
      const Span<double> q = encoder[z];
      const double loss = Team::log(1 - own / left) - team.sum(table.wide_x, [&](auto x) {
        return px[x] * Team::log(at_least(1.0 - q[x] / remainder[x], 0.0));
      });
      if (loss > 0) continue;
      left -= own;
      team.each(table.wide_x,
                [&](auto x) { remainder[x] = at_least(remainder[x] - q[x], 1e-100); });
      team.once([&] { keep[z] = 0; });
    }
    return compact();
  }

  // The exact fall in the objective if clusters a and b became one.
  template <class Lanes>
  IB_SHARED IB_INLINE double merge_gain(Lanes& lanes, Index a, Index b) const {
    const double total = weight[a] + weight[b], scale = 1 / total;
    const Span<double> qa = encoder[a], qb = encoder[b], ja = joint[a], jb = joint[b];
    const double merged_noise = alpha == 0 ? 0.0 : -lanes.sum(table.wide_x, [&](auto x) {
      const auto q = qa[x] + qb[x];
      return table.px[x] * q * Team::log(q);
    });
    const double merged_relevance = lanes.sum(table.wide_y, [&](auto y) {
      const auto mass = ja[y] + jb[y];
      return mass * Team::log(mass * scale * table.inverse_py[y] + kDecoderFloor);
    });
    const double entropy_fall = total * Team::log(total) - weight[a] * next[a][table.wide_y] -
                                weight[b] * next[b][table.wide_y];
    return entropy_fall - alpha * (noise[a] + noise[b] - merged_noise) -
           beta * (this->relevance[a] + this->relevance[b] - merged_relevance);
  }

  // Gives each cluster a partner and the merit of merging with it: its nearest neighbour or, if
  // `widely`, the best of a few that are nearest once weights are counted.
  IB_STEP void price_merges(bool widely) {
    const Index wide = Team::template pad<double>(n);
    team.once([&] {
      for (Index z = n; z < wide; ++z) weight[z] = 1;
    });
    team.rows(n, table.wide_x, [&](Index z, auto& lanes) {
      const Span<double> q = encoder[z];
      const double own = alpha == 0 ? 0.0 : -lanes.sum(table.wide_x, [&](auto x) {
        return table.px[x] * q[x] * Team::log(q[x]);
      });
      lanes.once([&] { noise[z] = own; });
    });
    const Index tries = lesser(n - 1, Index(widely ? 5 : 1));
    neighbours.compare(joint, weight, n, [&](Index z, Span<double> distance, auto& lanes) {
      Index chosen = z;
      double top = -kInfinity;
      for (Index attempt = 0; attempt < tries; ++attempt) {
        if (attempt == 1) {
          const double own = weight[z];
          lanes.each(wide,
                     [&](auto j) { distance[j] *= (weight[j] + 1e-100) / (weight[j] + own); });
        }
        const Index other = least_index(lanes, wide, [&](auto j) { return distance[j]; });
        const double gain = merge_gain(lanes, z, other);
        if (gain > top) top = gain, chosen = other;
        lanes.once([&] { distance[other] = kInfinity; });
      }
      lanes.once([&] { partner[z] = chosen, merit[z] = top; });
    });
  }

  // Makes up to `most` merges with at least that merit. The effects of disjoint pairs add exactly.
  // In many dimensions most clusters have the same nearest neighbour, so pairs would thin a crowd
  // slowly. If nearly all gain by merging, and probes can mend a mistake, others may join a pair.
  IB_STEP void merge(double least, Index most) {
    if (team.short_max(n, [&](Index z) { return merit[z]; }) < least) return;
    sort_descending(team, merit, n, order);
    constexpr Index kAbsorbs = 2, kEnd = -1;
    const bool forced = least == -kInfinity;
    const bool crowd = !forced && alpha == 1 && n > 64 && team.short_sum(n, [&](Index z) {
      return merit[z] >= least;
    }) > 0.9 * double(n);
    team.each_scalar(n, [&](Index z) { keep[z] = 1, follower[z] = kEnd; });
    team.once([&] {
      // A forced merge must be among the cheapest, not merely the cheapest still available.
      const Index reach = lesser(n, 2 * most);
      for (Index rank = 0, made = 0; rank < reach && made < most; ++rank) {
        const Index z = order[rank];
        const bool growing = greater(pressure[z], pressure[partner[z]]) > least_pressure();
        if ((!forced && merit[z] < 0 && growing) || merit[z] < least || keep[z] != 1) continue;
        Index host = z, guest = partner[z];
        if (keep[guest] != 1) {
          if (!crowd) continue;
          host = keep[guest] ? guest : partner[guest], guest = z;
        }
        keep[host] = kAbsorbs, keep[guest] = 0, partner[guest] = host;
        follower[guest] = follower[host], follower[host] = guest;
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
          drift[z][y] += part * (drift[other][y] - drift[z][y]);
        });
      }
      log_decoder<Team, true>(lanes, table, joint[z], total, anchor[z]);
      this->set_log_weight(lanes, anchor[z], Team::log(total));
    });
    compact();
  }

  IB_STEP bool compact() {
    const Index before = n;
    n = compact_rows(team, keep, n, width, [&](Index to, Index from, auto& lanes) {
      lanes.each(width, [&](auto y) {
        anchor[to][y] = anchor[from][y];
        velocity[to][y] = velocity[from][y];
        drift[to][y] = drift[from][y];
      });
    });
    return n < before;
  }
};

}  // namespace ib
