// The default solver: relax, then add a cluster wherever a probe shows that one would help.
//
// With α = 1 and no limit on the clusters the problem is convex in the set of decoders, and a
// solution that no probe can improve is the global optimum. Otherwise several starts compete.
// One Search follows a path of β, best taken downward, each solution predicting the next.
#pragma once

#include "core/onset.hpp"
#include "core/relaxation.hpp"

namespace ib {

#ifndef KNOB
#define KNOB(i, v) (v)
#endif

// Clusters that a search may hold at once, of which it returns at most `max_clusters`.
IB_SHARED inline Index search_capacity(Index n_x, Index max_clusters) {
  return lesser(n_x + n_x / 4 + 8, greater(2 * max_clusters + 8, lesser(n_x, Index(64)) + 8));
}

IB_SHARED inline Index search_probe_count(Index n_x, Index n_y, Index max_clusters) {
  const Index wanted = lesser(onset_probe_count(n_x, n_y), 64 + 4 * max_clusters);
  return greater(wanted, Index(64));
}

template <class Team>
struct Search {
  using Table = typename Team::template Table<double>;

  Team& team;
  const Table& table;
  SolverOptions options;
  Index capacity;
  Probes<Team> probes;
  Neighbours<Team> neighbours;
  Onset<Team> onset;
  Relaxation<Team> clusters;
  Grid<double> saved;  // the best state at this β, while others are tried
  Span<double> score, promise, cover, newborn;
  Span<Index> ranking;
  Index n_saved = 0;
  double saved_objective = kInfinity;
  double previous_beta = -1, previous_step = 0, probed_beta = -1;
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
        saved(arena.grid<double>(capacity, clusters.width)),
        score(arena.span<double>(probes.capacity)),
        promise(arena.span<double>(probes.capacity)),
        cover(arena.span<double>(table.wide_x)),
        newborn(arena.span<double>(capacity)),
        ranking(arena.span<Index>(probes.capacity)) {
    clusters.base_tolerance = options.tolerance;
    clusters.max_iter = options.max_iter;
  }

  // Call after one of clusters.start_*, so that the first β begins there.
  IB_SHARED void keep_start() {
    clusters.reset();
    warm = true;
  }

  // Leaves the solution in `clusters`, listed from the heaviest to the lightest.
  IB_SHARED void solve(double beta) {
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
      improve();
      if (clusters.figures.objective >= 0 && clusters.n > 1) make_trivial();
    }
    previous_beta = beta;
    sort_descending(team, clusters.weight, clusters.n, clusters.order);
  }

 private:
  IB_SHARED std::uint64_t fresh_seed() { return random_bits(options.seed, draws++); }

  IB_SHARED void make_trivial() {
    const bool in_time = !clusters.exhausted();
    clusters.n = 1;
    team.each(clusters.width, [&](auto y) { clusters.state[0][y] = team.zero(); });
    clusters.reset();
    clusters.relax();
    clusters.figures.converged = in_time;
  }

  // A cluster for every row, or for an even sample of them.
  IB_SHARED void start_at_rows() {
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
    if (clusters.n <= options.max_clusters && options.alpha == 1) return;
    compete();
  }

  // Adds clusters until no probe finds a place for one, or there are more than can be kept.
  IB_SHARED void grow() {
    for (Index misses = 0; misses < KNOB(2, 1) && !clusters.exhausted();) {
      if (clusters.n > options.max_clusters && options.max_clusters < table.n_x) return;
      if (clusters.figures.objective > 0) make_trivial();
      const double before = clusters.figures.objective;
      const bool trivial = clusters.n == 1;
      if (!(probe() || (trivial && leave_trivial()))) {
        ++misses;
        continue;
      }
      clusters.relax();
      misses = before - clusters.figures.objective > KNOB(3, 1000) * clusters.tolerance()
                   ? 0
                   : misses + 1;
    }
    if (clusters.exhausted()) clusters.figures.converged = false;
  }

  // Saves the present solution if it is the best so far, and says whether it is clearly so.
  IB_SHARED bool offer() {
    const double fall = saved_objective - clusters.figures.objective;
    if (fall > 0) {
      n_saved = clusters.n;
      saved_objective = clusters.figures.objective;
      copy_rows(team, saved, clusters.state, n_saved, clusters.width);
    }
    return fall > 1e4 * clusters.tolerance();
  }

  IB_SHARED void restore() {
    clusters.n = n_saved;
    copy_rows(team, clusters.state, saved, n_saved, clusters.width);
    clusters.reset();
  }

  // Where the problem is not convex: other starts, then swaps of a new cluster for an old one.
  // The challengers share a budget of their own, so `converged` speaks of the winner alone.
  IB_SHARED void compete() {
    const Index limit = options.max_clusters;
    const bool limited = clusters.n > limit;
    const auto settle = [&] {
      clusters.alpha = options.alpha;
      clusters.relax(kInfinity, 1e4);
      clusters.shrink_to(limit);
      return offer();
    };
    clusters.shrink_to(limit);
    offer();
    if (options.alpha < 1 && !clusters.exhausted()) {
      clusters.alpha = 1;
      start_at_rows();
      clusters.relax(kInfinity, 1e4);
      clusters.extrapolate(clusters.velocity, 0);
      settle();
    }
    const Index restarts = limited ? KNOB(4, 4) : 0;
    for (Index turn = 0; turn < restarts && !clusters.exhausted(); ++turn) {
      anneal_upward(turn % 2 ? lesser(capacity, limit + limit / 2 + 1) : limit);
      settle();
    }
    for (Index misses = 0; limited && misses < KNOB(5, 4) && !clusters.exhausted(); ++misses) {
      restore();
      clusters.alpha = 1;
      clusters.relax(kInfinity, 1e4);
      if (probe(1 + Index(random_bits(fresh_seed(), 0) % (1 + limit / 2))) && settle()) misses = -1;
    }
    restore();
    clusters.alpha = options.alpha;
    clusters.relax();
    previous_step = 0;
  }

  // From a random encoder at the β where the trivial one turns unstable, up to this β. The clusters
  // then form along the table's main directions before they freeze.
  IB_SHARED void anneal_upward(Index n_clusters) {
    constexpr int kSteps = 30;
    if (onset.spectral == kInfinity) onset.spectral = 1 / onset.spectrum.squared_correlation();
    const double span = Team::log(greater(clusters.beta / (1.2 * onset.spectral), 1.0));
    clusters.start_at_random(n_clusters, fresh_seed());
    for (int step = 0; step < kSteps && !clusters.exhausted(); ++step) {
      const double time = double(step) / kSteps;
      clusters.sweep(clusters.beta * Team::exp(span * (time * time - 1)), 1);
      clusters.advance();
    }
    clusters.reset();
  }

  // Just above the onset the gain is too faint for a few probe steps, so the onset itself decides.
  IB_SHARED bool leave_trivial() {
    if (!onset_known) onset.find({});
    onset_known = true;
    if (clusters.beta <= onset.figures.beta) return false;
    const bool spectral = onset.figures.kind == OnsetKind::spectral;
    const Span<double> f = onset.spectrum.direction();
    const double reach = Team::sqrt(team.max(
        table.wide_x, [&](auto x) { return table.px[x] > 0.0 ? f[x] * f[x] : table.px[x]; }));
    // At a spectral onset the clusters part by the square root of the distance from it.
    const double size = lesser(Team::sqrt(clusters.beta / onset.figures.beta - 1), 0.9) / reach;
    probes.n = spectral ? 8 : 1;
    team.rows(probes.n, table.wide_x, [&](Index i, auto& lanes) {
      const double step = (i % 2 ? size : -size) / double(1 << (i / 2));
      lanes.each(table.wide_x, [&](auto x) {
        probes.ratio[i][x] = spectral ? 1.0 + step * f[x] : onset.optimum()[x];
      });
    });
    move_probes();
    draw_probes(true);
    return adopt(capacity, 0);
  }

  IB_SHARED void move_probes() {
    team.backward(table, probes.n, probes.ratio, probes.joint);
    team.rows(probes.n, table.wide_y, [&](Index i, auto& lanes) {
      log_decoder<Team, true>(lanes, table, probes.joint[i], 1.0, probes.state[i]);
    });
  }

  // score = ln c, and promise = where a few more steps like the last would take it.
  IB_SHARED void draw_probes(bool first) {
    team.check();
    const double normaliser = clusters.log_weight_total();
    team.forward(table, probes.n, probes.state, probes.ratio);
    team.rows(probes.n, table.wide_x, [&](Index i, auto& lanes) {
      const double fresh =
          probes.draw(lanes, i, clusters.beta, clusters.log_partition).log_total + normaliser;
      lanes.once([&] {
        promise[i] = first ? fresh : fresh + KNOB(6, 4) * (fresh - score[i]);
        score[i] = fresh;
      });
    });
  }

  // Climbs c from many rows, halving the field at each step, and adopts up to `most` of the best.
  IB_SHARED bool probe(Index most = Index(1) << 40) {
    const std::uint64_t seed = fresh_seed();
    const double beta = clusters.beta;
    const Index count = lesser(probes.capacity, Index(KNOB(7, 64) + KNOB(8, 4) * clusters.n));
    if (count < table.n_x) probes.measure_rows();
    probes.choose_rows(count, [&](Index i, Index x) {
      if (i % 2) return random_unit(seed, x);
      // ln of the row's own term in c: how badly the solution serves it.
      return Team::log(table.px[x]) + beta * probes.spread[x] - clusters.log_partition[x];
    });
    team.rows(probes.n, table.wide_y, [&](Index i, auto& lanes) {
      const double chance = random_unit(seed + 1, i);
      const bool exact = i < table.n_x && i % 2 == 0 && chance < KNOB(9, 0.5);
      probes.seed(lanes, probes.source[i], i == 1 ? 1.0 : exact ? 0.0 : chance, probes.state[i]);
    });
    draw_probes(true);
    for (int step = 0; step < KNOB(10, 12) && probes.n > 0; ++step) {
      move_probes();
      draw_probes(false);
      sort_descending(team, promise, probes.n, ranking);
      const Index quota = greater(Index(probes.n * KNOB(11, 0.5)), Index(KNOB(12, 8)));
      Index rising = 0;
      for (Index i = 0; i < probes.n; ++i)
        rising += promise[i] - score[i] > KNOB(13, 1e-4) + KNOB(14, 0.5) * greater(score[i], 0.0) &&
                  promise[i] > 0;
      if (rising == 0) break;
      team.once([&] {
        for (Index rank = 0; rank < probes.n; ++rank) {
          const Index i = ranking[rank];
          probes.keep[i] = score[i] > KNOB(15, 1e-2) || (rank < quota && promise[i] > 0);
        }
      });
      probes.n = compact_rows(
          team, probes.keep, probes.n, table.wide_x, [&](Index to, Index from, auto& lanes) {
            lanes.each(table.wide_x, [&](auto x) { probes.ratio[to][x] = probes.ratio[from][x]; });
            lanes.each(table.wide_y, [&](auto y) { probes.state[to][y] = probes.state[from][y]; });
            lanes.once([&] { score[to] = score[from]; });
          });
    }
    return adopt(most, KNOB(16, 10) * clusters.tolerance());
  }

  // Turns probes into clusters, best first, each at the weight ε that maximises the gain
  // Σ p(x) ln(1 − ε + ε u(x)) given those before it; `cover` is what they multiplied Z(x) by.
  IB_SHARED bool adopt(Index most, double least_gain) {
    const Span<double> px = table.px;
    const Index first = clusters.n;
    sort_descending(team, score, probes.n, ranking);
    team.each(table.wide_x, [&](auto x) { cover[x] = 1.0 + team.zero(); });
    double log_left = 0;  // ln of the share that the old clusters keep
    for (Index rank = 0; rank < probes.n && clusters.n < lesser(capacity, first + most); ++rank) {
      const Index i = ranking[rank];
      if (score[i] <= 0) break;
      const Span<double> u = probes.ratio[i];
      const double c = Team::exp(lesser(score[i], 200.0));
      const auto excess = [&](auto x) { return at_most(c * u[x] / cover[x], 1e120) - 1.0; };
      const double slope = team.sum(table.wide_x, [&](auto x) { return px[x] * excess(x); });
      if (!(slope > 0)) continue;
      const double curvature =
          team.sum(table.wide_x, [&](auto x) { return px[x] * excess(x) * excess(x); });
      // Newton's step from zero, then EM steps, which mend it where u is huge.
      double share = lesser(slope / curvature, 0.5);
      for (int step = 0; step < (slope > 0.1 ? 3 : 0); ++step) {
        share = lesser(0.9, share * team.sum(table.wide_x, [&](auto x) {
          const auto e = excess(x);
          return px[x] * (e + 1.0) / (1.0 + share * e);
        }));
      }
      const double gain =
          slope < 1e-3 ? slope * share / 2
                       : team.sum(
                             table.wide_x,
                             [&](auto x) { return px[x] * Team::log(1.0 + share * excess(x)); });
      if (gain <= least_gain) continue;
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
