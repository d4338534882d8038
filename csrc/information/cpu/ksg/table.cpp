// KSG on samples of few distinct rows, from their table of counts. A cell of more than k rows needs
// no search. Around any other, a rectangle of the table grows until it holds that many.
#include "information/cpu/ksg/table.hpp"

#include <cmath>
#include <mutex>

#include "information/cpu/distinct_rows.hpp"
#include "information/duplicate_rows.hpp"

namespace ib::mi {
namespace {

using runtime::Buffer;
using runtime::Context;

// One side's distinct rows, or levels, as points.
class Axis {
 public:
  Axis(Context& context, const DistinctRows& levels, const Columns& columns)
      : levels(levels),
        points(context, columns, levels.sizes.data()),
        around_(points.n),
        gaps_(points.n, kInfinity) {
    for (Index a = 0; a < points.n; ++a) {
      context.check();
      for (Index b = 0; b < a; ++b) {
        const double between = distance(a, b);
        gaps_[a] = lesser(gaps_[a], between);
        gaps_[b] = lesser(gaps_[b], between);
      }
    }
  }

  // The distance to the nearest other level.
  double gap(Index level) const { return gaps_[level]; }
  bool has_lone_row() const { return std::count(levels.sizes.begin(), levels.sizes.end(), 1) > 0; }

  // Every level by its distance from this one, and then an infinite distance.
  const Ranked* around(Context& context, Index level) const {
    Neighbours& near = around_[level];
    std::call_once(near.sorted, [&] {
      Ranked* items = near.items.reserve(points.n + 1);
      for (Index other = 0; other < points.n; ++other)
        items[other] = {distance(level, other), other};
      items[points.n] = {kInfinity, 0};
      sort_ranked(context, items, points.n, 0);
    });
    return near.items.data();
  }

  const DistinctRows& levels;
  const Standardised points;

 private:
  struct Neighbours {
    std::once_flag sorted;
    Buffer<Ranked> items;
  };

  double distance(Index a, Index b) const {
    double most = 0;
    for (Index c = 0; c < points.width; ++c) {
      most = greater(most, std::fabs(points[a][c] - points[b][c]));
    }
    return most;
  }

  mutable std::vector<Neighbours> around_;
  std::vector<double> gaps_;
};

RowCounts row_counts(const std::vector<Index>& sizes) {
  RowCounts counts{};
  for (const Index size : sizes) {
    counts.distinct += size > 0;
    counts.repeated += size > 1;
    counts.pairs += size * (size - 1) / 2;
  }
  return counts;
}

class Table {
 public:
  Table(const Group& group, const Axis& x, const Axis& y)
      : group_(group), x_(x), y_(y), margin_(greater(x.points.margin, y.points.margin)) {}

  // Counts the table. Row i of x is paired with row partner[i] of y, or with row i if that is null.
  // A sparse x lists only `n_listed` rows, and the others are zeros, which are its last level.
  void fill(Index n_listed, const Index* partner) {
    const Index width = y_.points.n;
    cells_.assign(x_.points.n * width, 0);
    const std::uint32_t *x = x_.levels.of_row.data(), *y = y_.levels.of_row.data();
    for (Index i = 0; i < n_listed; ++i) ++cells_[x[i] * width + y[partner ? partner[i] : i]];
    if (n_listed == group_.n()) return;
    Index* last = &cells_[cells_.size() - width];
    std::copy_n(y_.levels.sizes.data(), width, last);
    for (Index a = 0; a < x_.points.n - 1; ++a) {
      for (Index b = 0; b < width; ++b) last[b] -= at(a, b);
    }
  }

  Status estimate(double& value) const {
    const Index k = group_.options.k;
    const auto psi = [](Index count) { return digamma(double(count)); };
    KsgMean mean(psi(group_.n()), k);
    for (Index a = 0; a < x_.points.n; ++a) {
      group_.context.check();
      for (Index b = 0; b < y_.points.n; ++b) {
        const Index size = at(a, b);
        if (size == 0) continue;
        const bool needs_no_search = size > k && lesser(x_.gap(a), y_.gap(b)) > margin_;
        const Counts counts =
            needs_no_search ? Counts{size, x_.levels.sizes[a], y_.levels.sizes[b]} : search(a, b);
        mean.add(size, ksg_term(psi, counts), counts);
      }
    }
    return mean.finish(value);
  }

  bool looks_duplicated() const {
    return mi::looks_duplicated(row_counts(x_.levels.sizes), row_counts(y_.levels.sizes),
                                row_counts(cells_), group_.n());
  }

 private:
  Index at(Index a, Index b) const { return cells_[a * y_.points.n + b]; }

  // The counts for a row in cell (a, b). One pass finds the k-th distance, and a second counts.
  Counts search(Index a, Index b) const {
    const Ranked *x = x_.around(group_.context, a), *y = y_.around(group_.context, b);
    Index n_x = 0, n_y = 0;
    Counts counts{};
    const auto next = [&] { return lesser(x[n_x].value, y[n_y].value); };
    const auto grow = [&] {
      if (x[n_x].value <= y[n_y].value) {
        for (Index j = 0; j < n_y; ++j) counts.joint += at(x[n_x].row, y[j].row);
        counts.x += x_.levels.sizes[x[n_x++].row];
      } else {
        for (Index i = 0; i < n_x; ++i) counts.joint += at(x[i].row, y[n_y].row);
        counts.y += y_.levels.sizes[y[n_y++].row];
      }
    };
    double kth_distance = 0;
    for (; counts.joint <= group_.options.k; grow()) kth_distance = next();
    const double radius = counting_radius(kth_distance, margin_);
    n_x = n_y = 0;
    counts = {};
    while (next() <= radius) grow();
    return counts;
  }

  const Group& group_;
  const Axis &x_, &y_;
  const double margin_;
  std::vector<Index> cells_;
};

// Returns whether the layer is done.
bool tabulate(const Group& group, const Axis& y, Index layer) {
  const SparsePattern* sparse = group.problem.sparse;
  const Index first = sparse ? sparse->starts[layer] : 0;
  const Index n_listed = sparse ? sparse->starts[layer + 1] - first : group.n();
  std::optional<DistinctRows> levels =
      DistinctRows::find(group.context, group.layer(layer).from(first), n_listed);
  if (!levels) return false;
  if (n_listed < group.n()) {
    levels->examples.push_back(sparse->starts[group.problem.n_layers] - first);
    levels->sizes.push_back(group.n() - n_listed);
  }
  bool done = true;
  group.with_cell(layer, levels->columns(group.context), [&](const ResultCell& cell) {
    const Axis x(group.context, *levels, cell.x);
    // Algorithm 2 differs from 1 only for a row that shares neither its x nor its y.
    done = group.options.method == Method::ksg || !x.has_lone_row() || !y.has_lone_row();
    if (!done) return;
    Table table(group, x, y);
    table.fill(n_listed, sparse ? sparse->rows + first : nullptr);
    cell.status = table.estimate(*cell.values);
    group.check_duplicates[layer] = table.looks_duplicated();
    Buffer<Index> partner;
    for (Index draw = 1; draw < group.n_draws(); ++draw) {
      group.pair(partner.reserve(group.n()), draw);
      table.fill(n_listed, partner.data());
      table.estimate(cell.values[draw * cell.step]);
    }
  });
  return done;
}

}  // namespace

void estimate_tables(const Group& group, std::vector<char>& done) {
  const std::optional<DistinctRows> levels =
      DistinctRows::find(group.context, group.y.samples, group.n());
  if (!levels) return;
  const Axis y(group.context, *levels, levels->columns(group.context));
  group.for_each_layer(
      [&](Index layer) { done[layer] = done[layer] || tabulate(group, y, layer); });
}

}  // namespace ib::mi
