// The best hard clustering of a table with two columns, by dynamic programming.
//
// There the best clusters are intervals of the rows in the order of p(y|x). With best(k, i) the
// highest score of the first i rows in at most k clusters, best(k, i) is the largest
// best(k − 1, j) + score(rows j to i). At γ = 0 the best j never falls as i rises, so each i need
// only search between the answers for two others, and the time is k X log X. Otherwise it is k X².
#pragma once

#include "solver/heuristics.hpp"
#include "solver/sequential.hpp"

namespace ib {

template <class Team>
struct Intervals {
  using Table = typename Team::template Table<double>;

  Team& team;
  const Table& table;
  Grid<double> identity, conditional;  // 2 by Y, and p(y|x) as 2 by X
  Grid<double> total;                  // each column's mass in the first i rows of `order`
  Grid<double> best;                   // for the last two k
  Grid<Label> cut;                     // the best j for each k and i
  Span<double> odds;
  Span<Index> order;

  // With a `capacity` of no clusters it takes no memory.
  IB_SHARED Intervals(Team& team_, const Table& table_, Arena& arena, Index capacity)
      : team(team_), table(table_) {
    if (capacity == 0) return;
    identity = arena.grid<double>(2, table.wide_y);
    conditional = arena.grid<double>(2, table.wide_x);
    total = arena.grid<double>(2, table.n_x + 1);
    best = arena.grid<double>(2, table.n_x + 1);
    cut = arena.grid<Label>(capacity, table.n_x + 1);
    odds = arena.span<double>(table.n_x);
    order = arena.span<Index>(table.n_x);
  }

  // Writes labels below the limit. They are the best, unless γ > 0 and the table is too large for
  // the full search; then they are only a good start.
  IB_STEP void solve(HardProblem problem, Span<Label> labels) {
    const Index n_x = table.n_x;
    const double full_search = double(problem.limit) * double(n_x) * double(n_x);
    const bool narrows = problem.gamma == 0 || full_search > kMaxIntervalSearch;
    sort_rows();
    Index widest = 1;
    while (2 * widest <= n_x) widest *= 2;
    for (Index k = 0; k < problem.limit; ++k) {
      team.check();
      // i takes the odd multiples of each power of two, so i ± step are already solved.
      for (Index step = widest; step > 0; step /= 2) {
        const Index count = (n_x / step + 1) / 2;
        team.rows(count, kLogsPerInterval * (narrows ? 2 * step : n_x), [&](Index at, auto& lanes) {
          const Index i = (2 * at + 1) * step;
          const Index first = narrows && i > step ? cut[k][i - step] : 0;
          const Index last = narrows && i + step <= n_x ? cut[k][i + step] : i;
          lanes.once([&] { choose_cut(k, i, first, k ? lesser(last, i - 1) : 0, problem.gamma); });
        });
      }
    }
    team.once([&] {
      for (Index k = problem.limit - 1, end = n_x; end > 0; end = cut[k--][end]) {
        for (Index i = cut[k][end]; i < end; ++i) labels[order[i]] = Label(k);
      }
    });
  }

 private:
  static constexpr Index kLogsPerInterval = 12;  // three scalar ones, counted as lanes of vectors

  IB_SHARED void sort_rows() {
    team.each_scalar(table.wide_y, [&](Index y) {
      identity[0][y] = y == 0;
      identity[1][y] = y == 1;
    });
    team.forward(table, 2, identity, conditional);
    team.each_scalar(table.n_x, [&](Index x) {
      odds[x] = conditional[0][x] / (conditional[1][x] + kTinyWeight);
    });
    sort_descending(team, odds, table.n_x, order);
    team.each_scalar(2, [&](Index y) {
      best[y][0] = total[y][0] = 0;
      for (Index i = 0; i < table.n_x; ++i) {
        total[y][i + 1] = total[y][i] + table.px[order[i]] * conditional[y][order[i]];
      }
    });
  }

  // Sets best(k, i) and its cut, from the j between `first` and `last`.
  IB_SHARED void choose_cut(Index k, Index i, Index first, Index last, double gamma) const {
    const Span<double> before = best[(k + 1) % 2];
    double top = -kInfinity;
    for (Index j = first; j <= last; ++j) {
      const double a = total[0][i] - total[0][j], b = total[1][i] - total[1][j];
      const double own =
          a * Team::log(a) + b * Team::log(b) - (1 - gamma) * (a + b) * Team::log(a + b);
      if (before[j] + own > top) {
        top = before[j] + own;
        cut[k][i] = Label(j);
      }
    }
    best[k % 2][i] = top;
  }
};

}  // namespace ib
