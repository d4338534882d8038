// The KSG estimators: neighbours from a tree on (x, y), then counts in each margin, by bisection
// where it is one column and by a tree of its own otherwise. A group indexes y once for all its
// layers, and a layer indexes x once for all its permutations.
#include "information/ksg.hpp"

#include <cmath>
#include <optional>

#include "information/cpu/kd_tree.hpp"
#include "information/cpu/ksg_table.hpp"
#include "information/cpu/ksg_sparse.hpp"

namespace ib::mi {
namespace {

using runtime::Buffer;
using runtime::Context;

// One row's question to a margin, and the answer.
struct Probe {
  double radius;
  Index count;
};

class Margin {
 public:
  Margin(Context& context, Standardised values) : points(std::move(values)) {
    if (points.width > 1) {
      tree_.emplace(context, PointSource{points});
      return;
    }
    sorted_.reserve(points.n);
    for (Index row = 0; row < points.n; ++row) sorted_[row] = {*points[row], row};
    sort_ranked(context, sorted_.data(), points.n, 0);
    levels_.reserve(points.n);
    starts_.reserve(points.n + 1)[0] = 0;
    for_each_run(sorted_.data(), points.n, [&](Index first, Index last) {
      levels_[n_levels_] = sorted_[first].value;
      starts_[++n_levels_] = last;
    });
  }

  // Counts, for each row, the rows within its probe's radius.
  void count(Context& context, Probe* probes) const {
    if (!tree_) {
      RowChunks(points.n, 1024).run(context, [&](Index, Index first, Index last) {
        for (; first < last; first += kLanes) count_sorted(first, last, probes);
      });
      return;
    }
    tree_->for_each_leaf(context, [&](Index node, const BoxNode& leaf) {
      double radii[kLeafRows];
      Index counts[kLeafRows];
      for (Index i = 0; i < leaf.count; ++i) radii[i] = probes[tree_->row(leaf.first + i)].radius;
      IB_DISPATCH(count_within)(tree_->view(), node, radii, counts, context);
      for (Index i = 0; i < leaf.count; ++i) probes[tree_->row(leaf.first + i)].count = counts[i];
    });
  }

  // Of a margin of one column.
  const Ranked* sorted() const { return sorted_.data(); }

  const Standardised points;

 private:
  static constexpr int kLanes = 8;

  // Bisects for several neighbouring rows at once, without branches, so that their loads overlap.
  void count_sorted(Index first, Index last, Probe* probes) const {
    const Ranked* sorted = sorted_.data();
    const double* levels = levels_.data();
    double value[kLanes], radius[kLanes];
    Index low[kLanes] = {}, high[kLanes] = {};
    for (int i = 0; i < kLanes; ++i) {
      const Ranked& item = sorted[lesser(first + i, last - 1)];
      value[i] = item.value;
      radius[i] = probes[item.row].radius;
    }
    for (Index span = n_levels_; span > 1; span -= span / 2) {
      const Index half = span / 2;
      for (int i = 0; i < kLanes; ++i) {
        low[i] += half & -Index(value[i] - levels[low[i] + half - 1] > radius[i]);
        high[i] += half & -Index(levels[high[i] + half] - value[i] <= radius[i]);
      }
    }
    for (int i = 0; i < kLanes && first + i < last; ++i) {
      probes[sorted[first + i].row].count = starts_[high[i] + 1] - starts_[low[i]];
    }
  }

  Buffer<Ranked> sorted_;
  Buffer<double> levels_;  // the distinct values
  Buffer<Index> starts_;   // the sorted position where each begins, and n
  Index n_levels_ = 0;
  std::optional<BoxTree> tree_;
};

// psi(i) for 1 <= i <= n.
class DigammaTable {
 public:
  explicit DigammaTable(Index n) : values_(n + 1) {
    for (Index i = 1; i <= n; ++i) {
      values_[i] = i % 1024 == 1 ? digamma(double(i)) : values_[i - 1] + 1 / double(i - 1);
    }
  }
  double operator()(Index i) const { return values_[i]; }

 private:
  Buffer<double> values_;
};

// One layer of one group, for one pairing of rows after another.
class Estimate {
 public:
  Estimate(const Group& group, const Margin& x, const Margin& y)
      : context_(group.context),
        x_(x),
        y_(y),
        n_(x.points.n),
        k_(group.options.k),
        second_(group.options.method == Method::ksg2),
        margin_(greater(x.points.margin, y.points.margin)),
        in_x_(n_),
        in_y_(n_),
        joint_(n_) {
    if (!second_) return;
    for (auto [margin, shared] : {std::pair{&x, &x_shared_}, std::pair{&y, &y_shared_}}) {
      for (Index row = 0; row < n_; ++row) in_x_[row].radius = margin_;
      margin->count(context_, in_x_.data());
      shared->resize(n_);
      for (Index row = 0; row < n_; ++row) (*shared)[row] = in_x_[row].count > 1;
    }
  }

  Status run(const Index* partner, const DigammaTable& psi, double& value,
             const Thinned* thinned = nullptr) {
    find_radii(partner);
    x_.count(context_, in_x_.data());
    y_.count(context_, in_y_.data());
    KsgMean mean(psi(n_ + (thinned ? thinned->left_out() : 0)), k_);
    for (Index row = 0; row < n_; ++row) {
      const bool by_extent = joint_[row] == kByExtent;
      Counts counts{by_extent ? k_ + 1 : joint_[row], in_x_[row].count, in_y_[partner[row]].count};
      if (thinned) {
        const double to_zero = std::fabs(*x_.points[row] - *x_.points[n_ - 1]);
        thinned->complete(counts, to_zero <= in_x_[row].radius, *y_.points[row], in_y_[row].radius);
      }
      const double term = by_extent ? ksg2_term(psi, k_, counts) : ksg_term(psi, counts);
      mean.add(thinned ? thinned->weights[row] : 1, term, counts);
    }
    return mean.finish(value);
  }

 private:
  // In place of a joint count: the row takes algorithm 2's term.
  static constexpr Index kByExtent = 0;

  void find_radii(const Index* partner) {
    const BoxTree tree(context_, {x_.points, &y_.points, partner});
    // The row itself is the nearest. Algorithm 2 looks one further, to see a tie.
    const Index size = k_ + 1 + second_;
    tree.for_each_leaf(context_, [&](Index node, const BoxNode& leaf) {
      Buffer<double> distances(leaf.count * size);
      Buffer<Index> positions(second_ ? leaf.count * size : 0);
      IB_DISPATCH(find_nearest)(tree.view(), node, size, distances.data(), positions.data(),
                                context_);
      double open[kLeafRows];  // the radius, where it holds more rows than were found
      Index counts[kLeafRows];
      for (Index i = 0; i < leaf.count; ++i) {
        const Index row = tree.row(leaf.first + i);
        const double* nearest = &distances[i * size];
        double &x_radius = in_x_[row].radius, &y_radius = in_y_[partner[row]].radius;
        open[i] = -1;
        if (second_ && !x_shared_[row] && !y_shared_[partner[row]] &&
            untied(nearest[k_ - 1], nearest[k_], nearest[k_ + 1], margin_)) {
          const Index at = leaf.first + i, *near = &positions[i * size];
          x_radius = extent(tree.view(), at, near, 0, x_.points.width) + margin_;
          y_radius = extent(tree.view(), at, near, x_.points.width, tree.view().width) + margin_;
          counts[i] = kByExtent;
          continue;
        }
        const double radius = x_radius = y_radius = counting_radius(nearest[k_], margin_);
        counts[i] = 0;
        for (Index j = 0; j <= k_; ++j) counts[i] += nearest[j] <= radius;
        if (counts[i] > k_) open[i] = radius;
      }
      IB_DISPATCH(count_within)(tree.view(), node, open, counts, context_);
      for (Index i = 0; i < leaf.count; ++i) joint_[tree.row(leaf.first + i)] = counts[i];
    });
  }

  // How far the k neighbours lie from the point `at`, in columns [first, last).
  double extent(const BoxView& tree, Index at, const Index* near, Index first, Index last) const {
    const Matrix<double> points{tree.points, tree.stride};
    double most = 0;
    for (Index j = 0; j <= k_; ++j) {
      for (Index c = first; c < last; ++c) {
        most = greater(most, std::fabs(points[near[j]][c] - points[at][c]));
      }
    }
    return most;
  }

  Context& context_;
  const Margin &x_, &y_;
  const Index n_, k_;
  const bool second_;
  const double margin_;
  Buffer<Probe> in_x_, in_y_;  // each by its own side's row
  Buffer<Index> joint_;
  std::vector<bool> x_shared_, y_shared_;  // whether another row has the same value there
};

void estimate_cell(const Group& group, const Margin& y, const DigammaTable& psi, const Cell& cell) {
  const Margin x(group.context, {group.context, cell.x});
  Estimate estimate(group, x, y);
  Buffer<Index> partner(group.n());
  for (Index draw = 0; draw < group.n_draws(); ++draw) {
    group.pair(partner.data(), draw);
    const Status status = estimate.run(partner.data(), psi, cell.values[draw * cell.step]);
    if (draw == 0) cell.status = status;
    if (draw > 0) group.context.check();
  }
}

void estimate_thinned(const Group& group, const Margin& all_y, const DigammaTable& psi,
                      const Levels& levels, Index column) {
  Context& context = group.context;
  const Thinned thinned(group, levels, column);
  Samples samples = group.layer(column);
  samples.order = thinned.entries.data();
  group.with_cell(
      column, Columns(context, samples, Index(thinned.rows.size())), [&](const Cell& cell) {
        const Margin x(context, {context, cell.x, thinned.weights.data()});
        const Margin y(context, {all_y.points, thinned.rows});
        std::vector<Index> partner(cell.x.n);
        std::iota(partner.begin(), partner.end(), Index(0));
        cell.status = Estimate(group, x, y).run(partner.data(), psi, *cell.values, &thinned);
      });
}

}  // namespace

void estimate_ksg(const Group& group) {
  const Problem& problem = group.problem;
  std::vector<char> done(problem.n_layers);
  const auto all_done = [&] { return std::count(done.begin(), done.end(), false) == 0; };
  if (problem.y.classes && !problem.sparse) {
    group.for_each_layer([&](Index layer) {
      if (!problem.layers[layer].classes) return;
      group.with_cell(layer, [&](const Cell& cell) { estimate_classes(group, cell); });
      done[layer] = true;
    });
  }
  if (!all_done()) estimate_tables(group, done);
  if (all_done()) return;
  const Margin y(group.context, {group.context, group.y});
  const DigammaTable psi(group.n());
  std::optional<Levels> levels;
  if (problem.sparse && y.points.width == 1) levels.emplace(y.sorted(), group.n());
  group.for_each_layer([&](Index layer) {
    if (done[layer]) return;
    if (levels && Thinned::pays(group, *levels, layer)) {
      return estimate_thinned(group, y, psi, *levels, layer);
    }
    group.with_cell(layer, [&](const Cell& cell) { estimate_cell(group, y, psi, cell); });
  });
}

}  // namespace ib::mi
