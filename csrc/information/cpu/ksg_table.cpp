// KSG on samples of few distinct rows, from their table of counts. A cell of more than k rows needs
// no search. Around any other, a rectangle of the table grows until it holds that many.
#include "information/cpu/ksg_table.hpp"

#include <cmath>
#include <mutex>

#include "information/duplicate_rows.hpp"
#include "information/cpu/distinct_rows.hpp"

namespace ib::mi {
namespace {

using runtime::Buffer;
using runtime::Context;

// One side's distinct rows, or levels, as points.
class Axis {
 public:
  Axis(Context& context, const Distinct& levels, const Columns& columns)
      : levels(levels),
        points(context, columns, levels.sizes.data()),
        around_(points.n),
        gaps_(points.n, kInfinity) {
    for (Index a = 0; a < points.n; ++a) {
      context.check();
      double gap = kInfinity;
      for (Index b = 0; b < a; ++b) {
        const double between = distance(a, b);
        gap = lesser(gap, between), gaps_[b] = lesser(gaps_[b], between);
      }
      gaps_[a] = gap;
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

  const Distinct& levels;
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

Tally tally_of(const std::vector<Index>& sizes) {
  Tally tally{};
  for (const Index size : sizes) {
    tally.distinct += size > 0, tally.repeated += size > 1, tally.pairs += size * (size - 1) / 2;
  }
  return tally;
}

class Table {
 public:
  Table(const Group& group, const Axis& x, const Axis& y)
      : group_(group), x_(x), y_(y), margin_(greater(x.points.margin, y.points.margin)) {}

  // Row i of x's `n_listed` meets row partner[i] of y, or row i. Other rows have x's last level.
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
        const bool settled = size > k && lesser(x_.gap(a), y_.gap(b)) > margin_;
        const Counts counts =
            settled ? Counts{size, x_.levels.sizes[a], y_.levels.sizes[b]} : search(a, b);
        mean.add(size, ksg_term(psi, counts), counts);
      }
    }
    return mean.finish(value);
  }

  bool looks_repeated() const {
    return mi::looks_repeated(tally_of(x_.levels.sizes), tally_of(y_.levels.sizes),
                              tally_of(cells_), group_.n());
  }

 private:
  Index at(Index a, Index b) const { return cells_[a * y_.points.n + b]; }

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
    n_x = n_y = 0, counts = {};
    for (const double radius = counting_radius(kth_distance, margin_); next() <= radius;) grow();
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
  std::optional<Distinct> levels =
      Distinct::find(group.context, group.layer(layer).from(first), n_listed);
  if (!levels) return false;
  if (n_listed < group.n()) {
    levels->examples.push_back(sparse->starts[group.problem.n_layers] - first);
    levels->sizes.push_back(group.n() - n_listed);
  }
  bool done = true;
  group.with_cell(layer, levels->columns(group.context), [&](const Cell& cell) {
    const Axis x(group.context, *levels, cell.x);
    // Algorithm 2 differs from 1 only for a row that shares neither its x nor its y.
    done = group.options.method == Method::ksg || !x.has_lone_row() || !y.has_lone_row();
    if (!done) return;
    Table table(group, x, y);
    table.fill(n_listed, sparse ? sparse->rows + first : nullptr);
    cell.status = table.estimate(*cell.values);
    group.may_repeat[layer] = table.looks_repeated();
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
  const std::optional<Distinct> levels = Distinct::find(group.context, group.y.samples, group.n());
  if (!levels) return;
  const Axis y(group.context, *levels, levels->columns(group.context));
  group.for_each_layer(
      [&](Index layer) { done[layer] = done[layer] || tabulate(group, y, layer); });
}

}  // namespace ib::mi
