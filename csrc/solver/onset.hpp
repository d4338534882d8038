// The learning onset (Algorithm 2): β_c = inf_r KL[r(x) ‖ p(x)] / KL[r(y) ‖ p(y)].
//
// One probe starts at each vertex r = δ_x and is updated at β = its own quotient, which can only
// fall. Probes run with momentum, and leave once they settle, coincide, or cannot catch the best.
// As r → p the quotient tends to 1/ρ² at best, which the spectrum gives exactly.
#pragma once

#include "solver/onset_expansion.hpp"
#include "solver/decoder_distances.hpp"
#include "solver/max_correlation.hpp"

namespace ib {

enum class OnsetKind { never, spectral, continuous, jump };

// A ρ below this is rounding in the table's entries: X and Y are independent.
template <class T>
constexpr double kLeastCorrelation = sizeof(T) == 8 ? 1e-14 : 2e-7;

struct OnsetOptions {
  double tolerance = 1e-13;  // on the quotient's relative change in one step
  Index max_iter = 20000;
  double least_correlation = kLeastCorrelation<double>;
};

// A row of figures: beta, kappa, max_correlation, slope, kind, tied, converged, bend.
constexpr int kOnsetFigures = 8;

struct OnsetFigures {
  double beta = kInfinity, kappa = 0, max_correlation = 0;
  double slope = 0, bend = 0;  // see solver/onset_expansion.hpp; 0 where they are not known
  OnsetKind kind = OnsetKind::never;
  bool tied = false;  // several distinct r attain β_c
  bool converged = true;
  Index n_iter = 0;

  IB_SHARED void write(double* row) const {
    row[0] = beta, row[1] = kappa, row[2] = max_correlation, row[3] = slope;
    row[4] = int(kind), row[5] = tied, row[6] = converged, row[7] = bend;
  }
};

// Probes for a table: every vertex, or as many as fit in 2^24 entries, and at least 256.
IB_SHARED inline Index onset_probe_count(Index n_x, Index n_y) {
  constexpr Index kSpectralStarts = 6;
  return greater(lesser(n_x, greater((Index(1) << 24) / (n_x + n_y), Index(256))), kSpectralStarts);
}

template <class Team>
struct Onset {
  using Table = typename Team::template Table<double>;
  static constexpr double kTie = 1e-9;       // quotients this close, relatively, are equal
  static constexpr double kHopeless = 1000;  // steps at its present pace that a probe may lag by

  Team& team;
  const Table& table;
  Probes<Team>& probes;
  Neighbours<Team>& neighbours;
  Spectrum<Team> spectrum;
  Grid<double> anchor;   // each probe's best log-decoder
  Grid<double> settled;  // r(x) / p(x) of probes that settled on the best quotient
  Span<double> quotient, pace, run, complexity, peak, share, mixture;
  Index n_settled = 0, winner = 0;
  double best = kInfinity, settled_quotient = kInfinity, spectral = kInfinity;
  OnsetFigures figures;

  IB_SHARED Onset(Team& team_, const Table& table_, Arena& arena, Probes<Team>& probes_,
                  Neighbours<Team>& neighbours_)
      : team(team_),
        table(table_),
        probes(probes_),
        neighbours(neighbours_),
        spectrum(team, table, arena),
        anchor(arena.grid<double>(probes.capacity, table.wide_y)),
        settled(arena.grid<double>(probes.capacity, table.wide_x)),
        quotient(arena.span<double>(probes.capacity)),
        pace(arena.span<double>(probes.capacity)),
        run(arena.span<double>(probes.capacity)),
        complexity(arena.span<double>(probes.capacity)),
        peak(arena.span<double>(probes.capacity)),
        share(arena.span<double>(probes.capacity)),
        mixture(arena.span<double>(table.wide_x)) {}

  // r(x) / p(x) at the onset, unless it is spectral or never comes.
  IB_SHARED Span<double> optimum() const { return settled[winner]; }

  IB_SHARED void find(const OnsetOptions& options) {
    figures = {};
    n_settled = 0;
    settled_quotient = kInfinity;
    const double square = spectrum.squared_correlation();
    if (square <= options.least_correlation * options.least_correlation) return;
    figures.max_correlation = Team::sqrt(square);
    figures.converged = spectrum.converged;
    best = spectral = 1 / square;
    start_at_vertices();
    descend(options);
    if (settled_quotient > 0.9 * spectral) {
      start_near_marginal();
      descend(options);
    }
    figures.beta = greater(lesser(settled_quotient, spectral), 1.0);
    figures.kind = OnsetKind::spectral;
    if (n_settled > 0) return classify(options);
    if (is_binary_symmetric(square)) figures.slope = 1.5 * square * square / (1 - square);
  }

  template <class Out>
  IB_SHARED void write_r(Out* r) {
    team.rows(1, table.n_x, [&](Index, auto& lanes) {
      lanes.each_scalar(table.n_x, [&](Index x) {
        r[x] = Out(table.px[x] * (n_settled > 0 ? optimum()[x] : 1.0));
      });
    });
  }

 private:
  template <class Lanes>
  IB_SHARED IB_INLINE void launch(Lanes& lanes, Index i, double beta) const {
    const Span<double> from = probes.state[i], to = anchor[i];
    lanes.each(table.wide_y, [&](auto y) { to[y] = from[y]; });
    lanes.once([&] { quotient[i] = beta, run[i] = 0; });
  }

  IB_SHARED void start_at_vertices() {
    probes.measure_rows();
    const auto at_vertex = [&](Index x) {
      const double spread = probes.spread[x];
      const bool informative = table.px[x] > 0 && table.px[x] < 1 && spread > 0;
      return informative ? lesser(-Team::log(table.px[x]) / spread, 1e6 * spectral) : spectral;
    };
    probes.choose_rows(lesser(probes.capacity, table.n_x), [&](Index i, Index x) {
      return i % 2 ? random_unit(2, x) : probes.spread[x] > 0 ? -at_vertex(x) : -1e300;
    });
    team.rows(probes.n, table.wide_y, [&](Index i, auto& lanes) {
      probes.seed(lanes, probes.source[i], 0, probes.state[i]);
      launch(lanes, i, at_vertex(probes.source[i]));
    });
  }

  // An optimum can lie too close to p for any vertex to find it, along the eigenfunction.
  IB_SHARED void start_near_marginal() {
    const Span<double> f = spectrum.direction();
    const double reach = spectrum.reach();
    probes.n = 6;
    team.rows(probes.n, table.wide_x, [&](Index i, auto& lanes) {
      const double step = (i % 2 ? 1 : -1) * (i < 2 ? 0.7 : i < 4 ? 0.04 : 0.002) / reach;
      lanes.each(table.wide_x, [&](auto x) { probes.ratio[i][x] = 1.0 + step * f[x]; });
    });
    team.backward(table, probes.n, probes.ratio, probes.joint);
    team.rows(probes.n, table.wide_y, [&](Index i, auto& lanes) {
      log_decoder<Team, true>(lanes, table, probes.joint[i], 1.0, probes.state[i]);
      launch(lanes, i, spectral);
    });
  }

  // One update of every probe. Afterwards pace is the fall in the quotient, or −1 if momentum
  // overshot and the probe went back to its anchor.
  IB_SHARED void step(bool first) {
    team.check();
    team.forward(table, probes.n, probes.state, probes.ratio);
    team.rows(probes.n, table.wide_x, [&](Index i, auto& lanes) {
      const auto drawn = probes.draw(lanes, i, quotient[i], {});
      const Span<double> u = probes.ratio[i];
      const double divergence =
          drawn.divergence > 0.01 ? drawn.divergence : lanes.sum(table.wide_x, [&](auto x) {
            return divergence_term(table.px[x], u[x], Team::log(u[x]));
          });
      lanes.once([&] { complexity[i] = divergence, peak[i] = drawn.peak; });
    });
    team.backward(table, probes.n, probes.ratio, probes.joint);
    team.rows(probes.n, 2 * table.wide_y, [&](Index i, auto& lanes) {
      const Span<double> state = probes.state[i], old = anchor[i];
      const double relevance = output_divergence(lanes, probes.joint[i], state);
      const bool distinct = relevance > 1e-28 && complexity[i] > 1e-20;
      const double fresh = distinct ? complexity[i] / relevance : 2 * spectral + quotient[i];
      const double steps = run[i], before = quotient[i];
      const double rounding = 1e-14 * (1 + 1 / Team::sqrt(greater(relevance, 1e-28)));
      if (steps > 1 && fresh > before * (1 + (distinct ? rounding : 0.0))) {
        lanes.each(table.wide_y, [&](auto y) { state[y] = old[y]; });
        lanes.once([&] { run[i] = 0, pace[i] = -1; });
        return;
      }
      // Near p(x) the quotient is nearly flat along the amplitude. Momentum that grows past one
      // crosses that in steps logarithmic in the distance, and an overshoot restarts it.
      const double momentum = lesser(steps / (steps + 3) + steps / 50, 1.3);
      const double tail_rise = lanes.max(table.wide_y, [&](auto y) {
        const auto plain = state[y], move = plain - old[y];
        state[y] = plain + momentum * move;
        old[y] = plain;
        return pick(plain < kLogTail, move, lanes.zero());
      });
      lanes.once([&] {
        quotient[i] = fresh;
        run[i] = first ? 0 : steps + 1;
        // The first β need not be the quotient of any r, so a rise from it settles nothing.
        pace[i] = greater(before - fresh, first && distinct ? fresh - before : 0.0);
        if (tail_rise > kTailRise) pace[i] = fresh;
      });
    });
    ++figures.n_iter;
  }

  template <class Lanes>
  IB_SHARED IB_INLINE double output_divergence(Lanes& lanes, Span<double> ry,
                                               Span<double> log_ratio) const {
    return lanes.sum(table.wide_y, [&](auto y) {
      const auto ratio = ry[y] * table.inverse_py[y];
      log_ratio[y] = Team::log(at_least(ratio, kDecoderFloor));
      return divergence_term(table.py[y], ratio, log_ratio[y]);
    });
  }

  IB_SHARED void descend(const OnsetOptions& options) {
    const Span<Index> keep = probes.keep;
    for (Index turn = 0; probes.n > 0; ++turn) {
      step(turn == 0);
      const bool last = turn + 1 >= options.max_iter;
      best = lesser(best, -team.short_max(probes.n, [&](Index i) { return -quotient[i]; }));
      // The slower the iteration has been, the more distance a small step can hide.
      // Near p(x) it is so slow that only momentum reveals whether a probe still moves.
      const auto at_rest = [&](Index i) {
        if (peak[i] < 3 && peak[i] > 1 + 1e-6 && run[i] < 12) return false;
        return pace[i] >= 0 && pace[i] * double(1 + turn) <= options.tolerance * quotient[i];
      };
      const bool any = last || team.short_sum(probes.n, at_rest) > 0;
      for (Index i = 0; any && i < probes.n; ++i) {
        if (pace[i] < 0 || !(last || at_rest(i))) continue;
        figures.converged = figures.converged && at_rest(i);
        if (quotient[i] <= best * (1 + kTie) && peak[i] > 1 + 1e-6) settle(i);
      }
      if (last) return;
      team.each_scalar(probes.n, [&](Index i) {
        const double lag = quotient[i] - best * (1 + kTie);
        const bool collapsing = peak[i] < 1.02 && quotient[i] > spectral * (1 + kTie);
        const bool hopeless = run[i] > 1 && lag > kHopeless * pace[i];
        keep[i] = pace[i] < 0 || !(at_rest(i) || collapsing || hopeless);
      });
      if (probes.n > 12 && turn % 4 == 2) drop_followers();
      probes.n =
          compact_rows(team, keep, probes.n, table.wide_y, [&](Index to, Index from, auto& lanes) {
            lanes.each(table.wide_y, [&](auto y) {
              probes.state[to][y] = probes.state[from][y];
              anchor[to][y] = anchor[from][y];
            });
            lanes.once([&] { quotient[to] = quotient[from], run[to] = run[from]; });
          });
    }
  }

  // A probe right beside a better one would only follow it. Exact ties stay: they may be symmetry.
  IB_SHARED void drop_followers() {
    neighbours.compare(
        probes.joint, {}, probes.n, [&](Index i, Span<double> distance, auto& lanes) {
          const double radius = 0.01 * neighbours.norm[i], bar = quotient[i] * (1 - 1e-3 * kTie);
          lanes.each_scalar(probes.n, [&](Index j) {
            if (pace[j] < 0 || quotient[j] >= bar) distance[j] = kInfinity;
          });
          lanes.once([] {});
          const double nearest = -lanes.max(Team::template pad<double>(probes.n),
                                            [&](auto j) { return -distance[j]; });
          lanes.once([&] { probes.keep[i] = probes.keep[i] && (pace[i] < 0 || nearest > radius); });
        });
  }

  IB_SHARED void settle(Index i) {
    if (quotient[i] < settled_quotient * (1 - kTie)) n_settled = 0;
    if (n_settled == probes.capacity) return;
    if (n_settled == 0 || quotient[i] < settled_quotient) {
      settled_quotient = quotient[i];
      winner = n_settled;
    }
    copy_rows(team, settled.below(n_settled++), probes.ratio.below(i), 1, table.wide_x);
  }

  IB_SHARED void classify(const OnsetOptions& options) {
    const Span<double> u = optimum(), px = table.px, ry = probes.joint[0];
    team.backward(table, 1, settled.below(winner), probes.joint);
    const double divergence = output_divergence(team, ry, probes.state[0]);
    const double input_chi =
        team.sum(table.wide_x, [&](auto x) { return px[x] * (u[x] - 1.0) * (u[x] - 1.0); });
    const double output_chi = team.sum(table.wide_y, [&](auto y) {
      return (ry[y] - table.py[y]) * table.inverse_py[y] * (ry[y] - table.py[y]);
    });
    figures.kappa = input_chi - figures.beta * output_chi;
    if (figures.kappa < 1e-10 * input_chi) figures.kappa = 0;
    for (Index i = 0; i < n_settled && !figures.tied; ++i) {
      const Span<double> other = settled[i];
      figures.tied =
          1e-4 * input_chi <
          team.sum(
              table.wide_x, [&](auto x) { return px[x] * (u[x] - other[x]) * (u[x] - other[x]); });
    }
    // β_c = 1 only when the table falls into blocks, each of which is an optimum.
    const bool jumps = figures.beta < 1 + 1e-12 || (figures.tied && optima_mix_to_marginal());
    figures.kind = jumps ? OnsetKind::jump : OnsetKind::continuous;
    if (!jumps && !figures.tied && figures.kappa > 0) {
      const double omega = divergence / figures.kappa;
      figures.slope = omega * divergence;
      // As the onset nears a spectral one, the bend's terms cancel down to the error in r.
      const double least_kappa = 3 * Team::sqrt(greater(options.tolerance, 1e-13));
      if (figures.kappa < least_kappa || !figures.converged) return;
      figures.bend = Expansion<Team>{team, table, probes, u, figures.beta}.bend(
          omega, figures.kappa, output_chi);
    }
  }

  // Up to repeated or empty rows and columns: the eigenfunction f and E[f | Y] / ρ are both ±1,
  // and f alone explains I(X;Y).
  IB_SHARED bool is_binary_symmetric(double square) {
    const Span<double> f = spectrum.direction(), g = probes.joint[0], px = table.px;
    const double fourth =
        team.sum(table.wide_x, [&](auto x) { return px[x] * f[x] * f[x] * f[x] * f[x]; });
    if (fourth > 1 + 1e-10 || square > 1 - 1e-12) return false;
    team.backward(table, 1, spectrum.basis, probes.joint);
    const double output_fourth = team.sum(table.wide_y, [&](auto y) {
      const auto mean = g[y] * table.inverse_py[y];
      return g[y] * mean * mean * mean;
    });
    const double up = 1 + figures.max_correlation, down = 2 - up;
    const double explained = (up * Team::log(up) + down * Team::log(down)) / 2;
    return output_fourth < square * square * (1 + 1e-10) &&
           probes.information() < explained * (1 + 1e-9) + 1e-15;
  }

  // Fits p(x) as a mixture of the settled r by EM, and asks whether the fit is exact.
  IB_SHARED bool optima_mix_to_marginal() {
    team.once([&] {
      for (Index i = 0; i < n_settled; ++i) share[i] = 1.0 / double(n_settled);
    });
    double before = kInfinity;
    for (int turn = 0; turn < 5000; ++turn) {
      const double misfit = team.sum(table.wide_x, [&](auto x) {
        auto total = share[0] * settled[0][x] + 1e-100;
        for (Index i = 1; i < n_settled; ++i) total += share[i] * settled[i][x];
        mixture[x] = table.px[x] / total;
        return -table.px[x] * Team::log(total);
      });
      if (misfit < 1e-9) return true;
      if (misfit > before * 0.999) break;
      before = misfit;
      team.rows(n_settled, table.wide_x / 8, [&](Index i, auto& lanes) {
        const double gain =
            lanes.sum(table.wide_x, [&](auto x) { return mixture[x] * settled[i][x]; });
        lanes.once([&] { share[i] *= gain; });
      });
    }
    return false;
  }
};

// An Onset with probes of its own, for use outside a Search.
template <class Team>
struct OnsetWorkspace {
  Probes<Team> probes;
  Neighbours<Team> neighbours;
  Onset<Team> onset;

  IB_SHARED OnsetWorkspace(Team& team, const typename Onset<Team>::Table& table, Arena& arena)
      : probes(team, table, arena, onset_probe_count(table.n_x, table.n_y)),
        neighbours(team, table, arena, probes.capacity),
        onset(team, table, arena, probes, neighbours) {}
};

}  // namespace ib
