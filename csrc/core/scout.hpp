// The test of a solution: look for a decoder with c > 1 (core/probes.hpp), and make it a cluster.
//
// Probes start from three kinds of place. A row's own decoder finds clusters that should split,
// and rows that are badly served. A point between two neighbouring clusters finds one that should
// join them. A row blurred toward p(y) finds broad clusters.
#pragma once

#include "core/onset.hpp"
#include "core/relaxation.hpp"

namespace ib {

template <class Team>
struct Scout {
  Team& team;
  const typename Team::template Table<double>& table;
  Relaxation<Team>& clusters;
  Probes<Team>& probes;
  Span<double> score, promise, cover, newborn, need;
  Span<Index> ranking;

  IB_SHARED Scout(Relaxation<Team>& clusters_, Probes<Team>& probes_, Arena& arena)
      : team(clusters_.team),
        table(clusters_.table),
        clusters(clusters_),
        probes(probes_),
        score(arena.span<double>(probes.capacity)),
        promise(arena.span<double>(probes.capacity)),
        cover(arena.span<double>(table.wide_x)),
        newborn(arena.span<double>(clusters.capacity)),
        need(arena.span<double>(table.wide_x)),
        ranking(arena.span<Index>(greater(probes.capacity, table.n_x))) {}

  // Climbs c, thinning the field at each step, and adopts up to `most` probes. False if none helps.
  IB_STEP bool explore(std::uint64_t seed, Index most) {
    place(seed);
    draw(true);
    for (int step = 0; step < KNOB(10, 30); ++step) {
      move();
      draw(false);
      if (!thin(step)) break;
    }
    return adopt(most, clusters.least_pressure() * KNOB(16, 1));
  }

  // From the trivial solution, above the onset: adopts the onset's own r.
  IB_SHARED bool adopt_onset(Onset<Team>& onset) {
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
    draw(true);
    return adopt(clusters.capacity, 0);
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
      need[x] = pick(own > -KNOB(25, 0.001), pick(own > 1e-6, own, none - 1e300), own);
      return pick(need[x] < -1e299, none + 1.0, none);
    }));
    const Index shared = greater(clusters.n - taken, Index(0));
    const Index wanted = lesser(room, Index(KNOB(7, 32) + KNOB(8, 4) * shared));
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
      return !repeated && clusters.merit[z] > -KNOB(26, 0.7) * lesser(total, 4 * least);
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
    const Index broad = greater(
        lesser(lesser(6 * table.n_x, Index(KNOB(9, 3072)) / table.n_x), Index(64)), Index(8));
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
        const double scale_a = (1 - blur) / 2 / clusters.weight[a],
                     scale_b = (1 - blur) / 2 / clusters.weight[b];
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

  // score = ln c, and promise = where a few more steps like the last would take it.
  IB_STEP void draw(bool first) {
    team.check();
    const double normaliser = clusters.log_weight_total();
    team.forward(table, probes.n, probes.state, probes.ratio);
    team.rows(probes.n, table.wide_x, [&](Index i, auto& lanes) {
      const double fresh =
          probes.draw(lanes, i, clusters.beta, clusters.log_partition).log_total + normaliser;
      lanes.once([&] {
        promise[i] = first ? fresh : fresh + KNOB(6, 30) * (fresh - score[i]);
        score[i] = fresh;
      });
    });
  }

  // Keeps the probes that have passed c = 1 or may yet, and of two that are alike the better one.
  // False if none is still climbing.
  IB_SHARED bool thin(int step) {
    const double climbing = team.short_sum(probes.n, [&](Index i) {
      const double left = promise[i] - score[i];
      return promise[i] > 0 && left > KNOB(13, 1e-4) + KNOB(14, 0.5) * greater(score[i], 0.0);
    });
    const double winning =
        team.short_sum(probes.n, [&](Index i) { return score[i] > KNOB(15, 1e-2); });
    if (climbing == 0 || (winning > 0 && step >= KNOB(32, 100))) return false;
    team.each_scalar(probes.n, [&](Index i) { probes.keep[i] = promise[i] > 0; });
    if (climbing > KNOB(12, 8) && step % int(KNOB(29, 2)) == 0) {
      // β · KL between two decoders is about 2β times their squared Hellinger distance.
      const double radius = KNOB(11, 0.02) / (2 * clusters.beta);
      clusters.neighbours.compare(
          probes.joint, {}, probes.n, [&](Index i, Span<double> distance, auto& lanes) {
            if (promise[i] <= 0) return;
            const double rival = lanes.max(Team::template pad<double>(probes.n), [&](auto j) {
              const auto standing = score[j] - 1e-14 * lanes.position(j);
              const auto never = lanes.zero() - kInfinity;
              return pick(distance[j] < radius, pick(promise[j] > 0.0, standing, never), never);
            });
            lanes.once([&] { probes.keep[i] = !(rival > score[i] - 1e-14 * double(i)); });
          });
    }
    probes.n = compact_rows(
        team, probes.keep, probes.n, table.wide_x, [&](Index to, Index from, auto& lanes) {
          lanes.each(table.wide_x, [&](auto x) { probes.ratio[to][x] = probes.ratio[from][x]; });
          lanes.each(table.wide_y, [&](auto y) { probes.state[to][y] = probes.state[from][y]; });
          lanes.once([&] { score[to] = score[from]; });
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
