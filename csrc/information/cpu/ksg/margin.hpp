// Counts the rows within a radius of each row, in some of the columns of a KSG estimate: by
// bisection in one column, and by a k-d tree in more.
#pragma once

#include <optional>

#include "information/cpu/kd_tree.hpp"

namespace ib::mi {

// A radius around one row, and how many rows lie within it.
struct RadiusQuery {
  double radius;
  Index count;
};

// The points of one margin, such as x alone, indexed for counting.
class Margin {
 public:
  Margin(runtime::Context& context, Standardised values) : points(std::move(values)) {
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

  // Counts, for each row, the rows within its query's radius.
  void count(runtime::Context& context, RadiusQuery* queries) const {
    if (!tree_) {
      RowChunks(points.n, /*fewest_rows=*/1024).run(context, [&](Index, Index first, Index last) {
        for (; first < last; first += kBatch) count_sorted(first, last, queries);
      });
      return;
    }
    tree_->for_each_leaf(context, [&](Index node, const KdNode& leaf) {
      double radii[kLeafRows];
      Index counts[kLeafRows];
      for (Index i = 0; i < leaf.count; ++i) radii[i] = queries[tree_->row(leaf.first + i)].radius;
      IB_DISPATCH(count_within)(tree_->view(), node, radii, counts, context);
      for (Index i = 0; i < leaf.count; ++i) queries[tree_->row(leaf.first + i)].count = counts[i];
    });
  }

  // The rows in order, if the margin is one column.
  const Ranked* sorted() const { return sorted_.data(); }

  const Standardised points;

 private:
  static constexpr int kBatch = 8;

  // Bisects for several neighbouring rows at once, without branches, so that their loads overlap.
  void count_sorted(Index first, Index last, RadiusQuery* queries) const {
    const Ranked* sorted = sorted_.data();
    const double* levels = levels_.data();
    double value[kBatch], radius[kBatch];
    Index low[kBatch] = {}, high[kBatch] = {};
    for (int i = 0; i < kBatch; ++i) {
      const Ranked& item = sorted[lesser(first + i, last - 1)];
      value[i] = item.value;
      radius[i] = queries[item.row].radius;
    }
    for (Index span = n_levels_; span > 1; span -= span / 2) {
      const Index half = span / 2;
      for (int i = 0; i < kBatch; ++i) {
        low[i] += half & -Index(value[i] - levels[low[i] + half - 1] > radius[i]);
        high[i] += half & -Index(levels[high[i] + half] - value[i] <= radius[i]);
      }
    }
    for (int i = 0; i < kBatch && first + i < last; ++i) {
      queries[sorted[first + i].row].count = starts_[high[i] + 1] - starts_[low[i]];
    }
  }

  runtime::Buffer<Ranked> sorted_;
  runtime::Buffer<double> levels_;  // the distinct values
  runtime::Buffer<Index> starts_;   // the sorted position where each begins, and n
  Index n_levels_ = 0;
  std::optional<KdTree> tree_;
};

}  // namespace ib::mi
