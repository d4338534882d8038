// The test of a solution: look for a decoder with c > 1 (solver/candidates.hpp), and make it a cluster.
//
// Probes start from three kinds of place. A row's own decoder finds clusters that should split,
// and rows that are badly served. A point between two neighbouring clusters finds one that should
// join them. A row blurred toward p(y) finds broad clusters.
#pragma once

#include "solver/onset.hpp"
#include "solver/accelerated_iteration.hpp"

namespace ib {

template <class Team>
struct Scout {
  static constexpr int kMaxSteps = 60;
  static constexpr double kAlike = 0.02;  // β · KL below which two probes are one

  Team& team;
  const typename Team::template Table<double>& table;
  Relaxation<Team>& clusters;
  Probes<Team>& probes;
  Span<double> score, pace, promise, cover, newborn, need;
  Span<Index> ranking;
  double bar = 0;  // the least gain for which the last exploration kept a probe

  IB_SHARED Scout(Relaxation<Team>& clusters_, Probes<Team>& probes_, Arena& arena)
      : team(clusters_.team),
        table(clusters_.table),
        clusters(clusters_),
        probes(probes_),
        score(arena.span<double>(probes.capacity)),
        pace(arena.span<double>(probes.capacity)),
        promise(arena.span<double>(probes.capacity)),
        cover(arena.span<double>(table.wide_x)),
        newborn(arena.span<double>(clusters.capacity)),
        need(arena.span<double>(table.wide_x)),
        ranking(arena.span<Index>(probes.capacity)) {}

  // Climbs c, thinning the field at each step, and adopts up to `most` probes. False if none helps.
  IB_STEP bool explore(std::uint64_t seed, Index most, int steps = kMaxSteps) {
    place(seed);
    draw(0);
    for (int step = 0; step < steps; ++step) {
      move();
      draw(step + 1);
      if (!thin(step)) break;
    }
    return adopt(most, bar);
  }

  // From the trivial solution, above the onset: adopts the onset's own r.
  IB_SHARED bool adopt_onset(Onset<Team>& onset, Index most) {
    const bool spectral = onset.figures.kind == OnsetKind::spectral;
    const Span<double> f = onset.spectrum.direction();
    // At a spectral onset the clusters part by the square root of the distance from it.
    const double size =
        lesser(Team::sqrt(clusters.beta / onset.figures.beta - 1), 0.9) / onset.spectrum.reach();
    probes.n = spectral ? 8 : 1;
    team.rows(probes.n, table.wide_x, [&](Index i, auto& lanes) {
      const double step = (i % 2 ? size : -size) / double(1 << (i / 2));
      lanes.each(table.wide_x, [&](auto x) {
        probes.ratio[i][x] = spectral ? 1.0 + step * f[x] : onset.optimum()[x];
      });
    });
    move();
    draw(0);
    return adopt(most, 0);
  }

 private:
  // Lists in probes.source the rows worth a probe, and returns how many.
  IB_SHARED Index choose_rows(std::uint64_t seed, Index room) {
    probes.measure_rows();
    const double offset = clusters.log_weight_total(), beta = clusters.beta;
    // ln of the row's own term in its own probe's c. It is zero if a cluster is that probe already.
    const Index taken = Index(team.sum(table.wide_x, [&](auto x) {
      const auto own =
          Team::log(table.px[x]) + beta * probes.spread[x] + offset - clusters.log_partition[x];
      const auto none = team.zero();
      need[x] = pick(own > -0.001, pick(own > 1e-6, own, none - 1e300), own);
      return pick(need[x] < -1e299, none + 1.0, none);
    }));
    const Index shared = greater(clusters.n - taken, Index(0));
    Index wanted = 32 + 4 * shared;
    bar = clusters.least_pressure();
    if (clusters.limit >= table.n_x) {
      // Rare rows that need clusters of their own can each gain less than that, and much together.
      const double unserved =
          team.sum(table.wide_x, [&](auto x) { return table.px[x] * at_least(need[x], 0.0); });
      if (unserved > 0.1 * bar) {
        bar = lesser(bar, 2 * clusters.tolerance());
        wanted += Index(team.sum(table.wide_x, [&](auto x) {
          return pick(table.px[x] * need[x] > bar, team.zero() + 1.0, team.zero());
        }));
      }
    }
    wanted = lesser(wanted, room);
    if (table.n_x - taken > wanted) {
      // A quarter are the worst served; the rest are drawn in proportion to p(x).
      probes.choose_rows(wanted, [&](Index i, Index x) {
        const bool by_need = (i + seed) % 4 == 0 || need[x] < -1e299;
        return by_need       ? need[x]
               : need[x] > 0 ? need[x]
                             : Team::log(random_unit(seed, x)) / table.px[x];
      });
      return wanted;
    }
    team.once([&] {
      for (Index x = 0, i = 0; x < table.n_x; ++x) {
        if (!(need[x] < -1e299)) probes.source[i++] = x;
      }
    });
    return table.n_x - taken;
  }

  // Appends to probes.source the clusters that are close to merging with their partners.
  IB_SHARED Index choose_pairs(Index first, Index room) {
    if (!clusters.priced) return 0;
    const auto close = [&](Index z) {
      const Index other = clusters.partner[z];
      const double total = clusters.weight[z] + clusters.weight[other];
      const bool repeated = other < z && clusters.partner[other] == z;
      const double least = lesser(clusters.weight[z], clusters.weight[other]);
      return !repeated && clusters.merit[z] > -0.7 * lesser(total, 4 * least);
    };
    const Index count = lesser(Index(team.short_sum(clusters.n, close)), greater(room, Index(0)));
    team.once([&] {
      for (Index z = 0, i = 0; i < count; ++z) {
        if (close(z)) probes.source[first + i++] = z;
      }
    });
    return count;
  }

  IB_SHARED void place(std::uint64_t seed) {
    // One broad cluster matters more in a small table, where probes also cost less.
    const Index affordable = lesser(3072 / table.n_x, 8192 / table.n_y);
    const Index broad = greater(lesser(lesser(6 * table.n_x, affordable), Index(64)), Index(8));
    const Index rows = choose_rows(
        seed, probes.capacity - broad - lesser(clusters.n, (probes.capacity - broad) / 3));
    const Index pairs = choose_pairs(rows, probes.capacity - broad - rows);
    probes.n = rows + pairs + broad;
    team.rows(probes.n, table.wide_y, [&](Index i, auto& lanes) {
      const double chance = random_unit(seed + 1, i);
      const Span<double> out = probes.state[i];
      if (i < rows) return probes.seed(lanes, probes.source[i], 0, out);
      if (i < rows + pairs) {
        const Index a = probes.source[i], b = clusters.partner[a];
        const double blur = 0.1 * chance;
        const double scale_a = (1 - blur) / 2 / clusters.weight[a];
        const double scale_b = (1 - blur) / 2 / clusters.weight[b];
        return lanes.each(table.wide_y, [&](auto y) {
          const auto mixed = scale_a * clusters.joint[a][y] + scale_b * clusters.joint[b][y];
          out[y] = Team::log(mixed * table.inverse_py[y] + (blur + kDecoderFloor));
        });
      }
      // Rows in turn, by a prime stride.
      const Index turn = i - rows - pairs;
      const Index x = Index((seed % table.n_x + turn * 1000003) % table.n_x);
      probes.seed(lanes, x, turn == 0 ? 1.0 : 0.1 + 0.9 * chance, out);
    });
  }

  IB_STEP void move() {
    team.backward(table, probes.n, probes.ratio, probes.joint);
    team.rows(probes.n, table.wide_y, [&](Index i, auto& lanes) {
      log_decoder<Team, true>(lanes, table, probes.joint[i], 1.0, probes.state[i]);
    });
  }

  // score = ln c, and promise = a generous guess at where it will end, times the mass in reach.
  IB_STEP void draw(int step) {
    team.check();
    const double normaliser = clusters.log_weight_total();
    team.forward(table, probes.n, probes.state, probes.ratio);
    team.rows(probes.n, table.wide_x, [&](Index i, auto& lanes) {
      const auto drawn = probes.draw(lanes, i, clusters.beta, clusters.log_partition);
      lanes.once([&] {
        const double fresh = drawn.log_total + normaliser, rise = step ? fresh - score[i] : 0;
        // Rises that shrink geometrically have this many more like the last to come.
        const double ahead = step > 1 && rise < pace[i] ? rise / (pace[i] - rise) : kInfinity;
        const double left = rise * lesser(10 + 4 * ahead, 30.0);
        promise[i] = (fresh + left) * Team::exp(-drawn.divergence);
        score[i] = fresh, pace[i] = rise;
      });
    });
  }

  // Keeps the probes that have passed c = 1 or may yet, and of two that are alike the better one.
  // False if none is still climbing.
  IB_SHARED bool thin(int step) {
    const double climbing = team.short_sum(
        probes.n, [&](Index i) { return promise[i] > bar && kMaxSteps * pace[i] > score[i]; });
    if (climbing == 0) return false;
    team.each_scalar(probes.n, [&](Index i) { probes.keep[i] = promise[i] > bar; });
    if (climbing > 8 && step % 2 == 0) {
      // β · KL between two decoders is about 2β times their squared Hellinger distance.
      const double radius = kAlike / (2 * clusters.beta);
      const auto drop_if_rivalled = [&](Index i, Span<double> distance, auto& lanes) {
        if (promise[i] <= bar) return;
        const double rival = lanes.max(Team::template pad<double>(probes.n), [&](auto j) {
          const auto standing = score[j] - 1e-14 * lanes.position(j);
          const auto never = lanes.zero() - kInfinity;
          return pick(distance[j] < radius, pick(promise[j] > bar, standing, never), never);
        });
        lanes.once([&] { probes.keep[i] = !(rival > score[i] - 1e-14 * double(i)); });
      };
      clusters.neighbours.compare(probes.joint, {}, probes.n, drop_if_rivalled);
    }
    probes.n = compact_rows(
        team, probes.keep, probes.n, table.wide_x, [&](Index to, Index from, auto& lanes) {
          lanes.each(table.wide_x, [&](auto x) { probes.ratio[to][x] = probes.ratio[from][x]; });
          lanes.each(table.wide_y, [&](auto y) { probes.state[to][y] = probes.state[from][y]; });
          lanes.once([&] { score[to] = score[from], pace[to] = pace[from]; });
        });
    return true;
  }

  // Turns probes into clusters, best first, each near the weight ε that maximises the gain
  // Σ p(x) ln(1 − ε + ε u(x)) given those before it; `cover` is what they multiplied Z(x) by.
  IB_STEP bool adopt(Index most, double least_pressure) {
    const Span<double> px = table.px;
    const Index first = clusters.n;
    sort_descending(team, score, probes.n, ranking);
    team.each(table.wide_x, [&](auto x) { cover[x] = 1.0 + team.zero(); });
    double log_left = 0;  // ln of the share that the old clusters keep
    for (Index rank = 0; rank < probes.n && clusters.n < lesser(clusters.capacity, first + most);
         ++rank) {
      const Index i = ranking[rank];
      if (score[i] <= least_pressure) break;
      const Span<double> u = probes.ratio[i];
      const double c = Team::exp(lesser(score[i], 200.0));
      const auto excess = [&](auto x) { return at_most(c * u[x] / cover[x], 1e120) - 1.0; };
      const double slope = team.sum(table.wide_x, [&](auto x) { return px[x] * excess(x); });
      if (!(slope > least_pressure)) continue;
      const double curvature =
          team.sum(table.wide_x, [&](auto x) { return px[x] * excess(x) * excess(x); });
      const double room = (1 + slope) * (1 + slope) / (1 + 2 * slope + curvature);
      if (slope * room <= least_pressure) continue;
      // Newton's step from zero, then EM steps, which mend it where u is huge.
      double share = lesser(slope / curvature, 0.5);
      for (int step = 0; step < (slope > 0.1 ? 3 : 0); ++step) {
        share = lesser(0.9, share * team.sum(table.wide_x, [&](auto x) {
          const auto e = excess(x);
          return px[x] * (e + 1.0) / (1.0 + share * e);
        }));
      }
      team.each(table.wide_x,
                [&](auto x) { cover[x] = (1 - share) * cover[x] + share * c * u[x]; });
      log_left += Team::log(1 - share);
      const Index z = clusters.n++;
      copy_rows(team, clusters.state.below(z), probes.state.below(i), 1, table.wide_y);
      team.once([&] { newborn[z] = Team::log(share) - log_left; });
    }
    if (clusters.n == first) return false;
    copy_rows(team, clusters.state, clusters.anchor, first, clusters.width);
    team.rows(clusters.n - first, 1, [&](Index i, auto& lanes) {
      clusters.set_log_weight(lanes, clusters.state[first + i], newborn[first + i]);
    });
    clusters.reset(first);
    return true;
  }
};

}  // namespace ib
