// Candidate clusters, and the update that both the onset and the solver apply to them.
//
// A candidate with log-decoder ℓ attracts each x by u(x) = exp[β Σ_y p(y|x) ℓ(y) − ln Z(x)], where
// Z(x) is the current solution's normaliser (1 for the trivial one). Its score is c = Σ p(x) u(x).
// It stands for r(x) = p(x) u(x) / c, and an update moves it to the decoder r(y). That never lowers
// c, and a candidate with c > 1 lowers the objective when it becomes a cluster.
#pragma once

#include "solver/iteration.hpp"

namespace ib {

template <class Team>
struct Candidates {
  using Table = typename Team::template Table<double>;

  Team& team;
  const Table& table;
  Index capacity;
  Grid<double> state;           // ℓ(y)
  Grid<double> ratio;           // r(x) / p(x)
  Grid<double> joint;           // r(y)
  Span<Index> keep;             // for compact_rows
  Span<Index> source;           // the row that each candidate starts from
  Span<double> row_divergence;  // KL[p(y|x) ‖ p(y)] of every x, once `measure_rows` has run
  Index n = 0;
  bool measured = false;

  IB_SHARED Candidates(Team& team_, const Table& table_, Arena& arena, Index capacity_)
      : team(team_),
        table(table_),
        capacity(capacity_),
        state(arena.grid<double>(capacity, table.wide_y)),
        ratio(arena.grid<double>(capacity, table.wide_x)),
        joint(arena.grid<double>(capacity, table.wide_y)),
        keep(arena.span<Index>(capacity + 1)),
        source(arena.span<Index>(capacity)),
        row_divergence(arena.span<double>(table.wide_x)) {}

  IB_SHARED void measure_rows() {
    if (!measured) team.row_divergences(table, row_divergence);
    measured = true;
  }

  // I(X;Y).
  IB_SHARED double information() {
    measure_rows();
    return greater(team.sum(table.wide_x, [&](auto x) { return table.px[x] * row_divergence[x]; }),
                   0.0);
  }

  // Fills `source` with `count` rows: all of them if they fit. Otherwise candidate i gets the row
  // with the highest priority(i, x) among x = i, i + count, i + 2 count, and so on.
  template <class Priority>
  IB_SHARED void choose_rows(Index count, const Priority& priority) {
    n = count;
    const Index step = lesser(n, table.n_x);
    team.rows(n, table.n_x / step, [&](Index i, auto& lanes) {
      lanes.once([&] {
        Index best = i % step;
        double top = -kInfinity;
        for (Index x = best; x < table.n_x && step < table.n_x; x += step) {
          const double value = table.px[x] > 0 ? priority(i, x) : -kInfinity;
          if (value > top) {
            top = value;
            best = x;
          }
        }
        source[i] = best;
      });
    });
  }

  // Writes to `out` the log-decoder of row x, moved the share `blend` of the way to p(y).
  template <class Lanes>
  IB_SHARED IB_INLINE void seed(Lanes& lanes, Index x, double blend, Span<double> out) const {
    if (!(table.px[x] > 0)) blend = 1;
    table.row(lanes, x, out);
    lanes.each(table.wide_y, [&](auto y) {
      out[y] = Team::log((1 - blend) * out[y] * table.inverse_py[y] + (blend + kDecoderFloor));
    });
  }

  struct Score {
    double log_total;   // ln c
    double divergence;  // KL[r(x) ‖ p(x)]
    double peak;        // the largest r(x) / p(x)
  };

  // Turns ratio[i] from team.forward's sums into r(x) / p(x). `offset` is ln Z(x), or null.
  template <class Lanes>
  IB_SHARED IB_INLINE Score evaluate(Lanes& lanes, Index i, double beta,
                                     Span<double> offset) const {
    const Span<double> u = ratio[i], px = table.px;
    const double top = lanes.max(table.wide_x, [&](auto x) {
      const auto logit = offset.data ? beta * u[x] - offset[x] : beta * u[x];
      return u[x] = pick(px[x] > 0.0, logit, logit - kRuledOut);
    });
    decltype(lanes.zero()) moment{};
    const double total = lanes.sum(table.wide_x, [&](auto x) {
      const auto logit = u[x] - top;
      const auto mass = px[x] * (u[x] = Team::exp(logit));
      moment += mass * logit;
      return mass;
    });
    const double scale = 1 / total, log_total = Team::log(total);
    lanes.each(table.wide_x, [&](auto x) { u[x] *= scale; });
    return {top + log_total, lanes.total(moment) * scale - log_total, scale};
  }
};

// KL[r ‖ p] from the ratio t = r / p, as Σ p (t ln t − t + 1): no cancellation when r is near p.
template <class V>
IB_SHARED IB_INLINE V divergence_term(V p, V ratio, V log_ratio) {
  return p * (ratio * log_ratio - (ratio - 1.0));
}

}  // namespace ib
