// Squared Hellinger distances between decoders, from one matrix product.
//
// Wide decoders are first projected to kSketch columns with random signs (a count sketch), so that
// comparing Z of them costs Z² · kSketch whatever the table. Callers only use the distances to pick
// what to look at.
#pragma once

#include "solver/team.hpp"

namespace ib {

template <class Team>
struct DecoderDistances {
  static constexpr Index kSketch = 128, kBatch = 192;
  using Table = typename Team::template Table<double>;

  Team& team;
  const Table& table;
  Index depth;
  Grid<double> sketch, overlap;
  Span<double> sign;
  Span<double> norm;  // the squared distance from p(y)
  bool signs_drawn = false;

  IB_SHARED DecoderDistances(Team& team_, const Table& table_, Arena& arena, Index capacity)
      : team(team_),
        table(table_),
        depth(lesser(table.wide_y, Index(kSketch))),
        sketch(arena.grid<double>(capacity, depth)),
        overlap(arena.grid<double>(lesser(capacity, Index(kBatch)), capacity)),
        sign(arena.span<double>(table.wide_y)),
        norm(arena.span<double>(capacity)) {}

  // Calls visit(z, distance, lanes) for each of n rows of `joint`, whose totals are `weight`
  // (1 if null). distance[other] is filled for every row and the padding; it is infinite at z.
  template <class Visit>
  IB_SHARED void compare(Grid<double> joint, Span<double> weight, Index n, const Visit& visit) {
    const Index wide = Team::template pad<double>(n);
    team.each_scalar(wide - n, [&](Index i) { norm[n + i] = kInfinity; });
    if (!signs_drawn) {
      team.each_scalar(table.wide_y, [&](Index y) { sign[y] = random_bits(0, y) & 1 ? 1 : -1; });
    }
    signs_drawn = true;
    team.rows(n, table.wide_y, [&](Index z, auto& lanes) {
      const double scale = !weight.data ? 1.0 : weight[z] > 0 ? 1 / weight[z] : 0.0;
      const Span<double> out = sketch[z];
      for (Index first = 0; first < table.wide_y; first += depth) {
        const Span<double> row = joint[z].from(first), py = table.py.from(first);
        const Span<double> flip = sign.from(first);
        lanes.each(lesser(depth, table.wide_y - first), [&](auto y) {
          const auto term = flip[y] * (Team::sqrt(row[y] * scale) - Team::sqrt(py[y]));
          out[y] = first ? out[y] + term : term;
        });
      }
      const double square = lanes.sum(depth, [&](auto y) { return out[y] * out[y]; });
      lanes.once([&] { norm[z] = square; });
    });
    for (Index first = 0; first < n; first += kBatch) {
      const Index count = lesser(Index(kBatch), n - first);
      team.overlaps(sketch.below(first), count, sketch, n, depth, overlap);
      team.rows(count, n / 2 + table.wide_x + table.wide_y, [&](Index i, auto& lanes) {
        const Index z = first + i;
        const Span<double> distance = overlap[i];
        const double own = norm[z];
        lanes.each(wide,
                   [&](auto j) { distance[j] = at_least(own + norm[j] - 2 * distance[j], 0.0); });
        lanes.once([&] { distance[z] = kInfinity; });
        visit(z, distance, lanes);
      });
    }
  }
};

// The first index below `n` (padded) at which value(i) is least.
template <class Lanes, class Value>
IB_SHARED IB_INLINE Index least_index(Lanes& lanes, Index n, const Value& value) {
  constexpr double kPastTheEnd = 1e15;  // more than any index
  const double least = -lanes.max(n, [&](auto i) { return -value(i); });
  return Index(-lanes.max(n, [&](auto i) {
    const auto position = lanes.position(i);
    return pick(value(i) <= least, -position, -position - kPastTheEnd);
  }));
}

}  // namespace ib
