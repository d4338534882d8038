// Splits the points near the median of their widest column, level by level, until each part fits a
// leaf. Then it indexes the leaves, and gives every node its bounding box.
#include "information/cpu/kd_tree.hpp"

#include <algorithm>
#include <cmath>

namespace ib::mi {
namespace {

// No leaf of a larger tree is smaller, which bounds the memory that the sets take.
constexpr Index kFewestLeafRows = kLeafRows / 4;

// A column in which the rows are not all alike, or -1.
Index varying_column(const PointSource& source, const Ranked* items, Index n) {
  for (Index i = 1; i < n; ++i) {
    for (Index column = 0; column < source.width(); ++column) {
      if (source.at(items[i].row, column) != source.at(items[0].row, column)) return column;
    }
  }
  return -1;
}

// The column in which a sample of the rows differs most. A sample can miss rare values, and left
// among the common ones, those would make every leaf's box overlap every other.
Index widest_column(const PointSource& source, const Ranked* items, Index n) {
  constexpr Index kPairs = 32;
  Index widest = 0;
  double most = 0;
  for (Index column = 0; column < source.width(); ++column) {
    double spread = 0;
    for (Index i = 0, step = n / (2 * kPairs); i < kPairs; ++i) {
      spread += std::fabs(source.at(items[i * step].row, column) -
                          source.at(items[(i + kPairs) * step].row, column));
    }
    if (spread > most) widest = column;
    most = greater(spread, most);
  }
  return most > 0 ? widest : varying_column(source, items, n);
}

// Returns the size of the left part: whole leaves if possible, and never a part of a run of ties,
// since boxes that overlap cannot be told apart.
Index split(const PointSource& source, Ranked* items, Index n) {
  const Index n_leaves = ceil_div(n, kLeafRows), wanted = n * (n_leaves / 2) / n_leaves;
  const Index column = widest_column(source, items, n);
  if (column < 0) return wanted;
  for (Index i = 0; i < n; ++i) items[i].value = source.at(items[i].row, column);
  const auto [first, last] = select_ranked(items, n, wanted);
  const bool cut_below = last == n || (first > 0 && wanted - first <= last - wanted);
  return std::clamp(cut_below ? first : last, kFewestLeafRows, n - kFewestLeafRows);
}

}  // namespace

void KdTree::split_nodes(runtime::Context& context, const PointSource& source) {
  std::vector<Index> cuts;
  for (Index level = 0, end = 1; level < end; level = end, end = Index(nodes_.size())) {
    cuts.assign(end - level, 0);
    runtime::parallel_for(context, end - level, [&](Index i, int) {
      const KdNode& node = nodes_[level + i];
      if (node.count > kLeafRows) cuts[i] = split(source, &items_[node.first], node.count);
    });
    for (Index at = level; at < end; ++at) {
      const Index cut = cuts[at - level], first = nodes_[at].first, count = nodes_[at].count;
      if (cut == 0) {
        nodes_[at].leaf = Index(leaves_.size());
        leaves_.push_back(at);
        continue;
      }
      nodes_[at].left = Index(nodes_.size());
      nodes_.push_back({first, cut, /*parent=*/at});
      nodes_.push_back({first + cut, count - cut, /*parent=*/at});
    }
  }
}

KdTree::KdTree(runtime::Context& context, const PointSource& source)
    : items_(source.x.n), nodes_{{0, source.x.n}} {
  const Index n = source.x.n, width = source.width(), stride = padded_width(width);
  for (Index row = 0; row < n; ++row) items_[row].row = row;
  split_nodes(context, source);
  const Index n_nodes = Index(nodes_.size()), n_leaves = Index(leaves_.size());
  view_ = {n,
           width,
           stride,
           points_.reserve(n * stride),
           nodes_.data(),
           boxes_.reserve(n_nodes * 2 * stride),
           grids_.reserve(n_leaves * 2 * stride),
           n > kPlainRows ? sets_.reserve(n_leaves * width * kLeafSets) : nullptr};
  for_each_leaf(context, [&](Index number, const KdNode& leaf) {
    for (Index at = leaf.first; at < leaf.first + leaf.count; ++at) {
      double* point = &points_[at * stride];
      for (Index c = 0; c < width; ++c) point[c] = source.at(row(at), c);
      for (Index c = width; c < stride; ++c) point[c] = 0;
    }
    IB_DISPATCH(index_leaf)(view_, number);
  });
  for (Index at = n_nodes - 1; at >= 0; --at) {
    if (!nodes_[at].left) continue;
    double* box = &boxes_[at * 2 * stride];
    const double *left = &boxes_[nodes_[at].left * 2 * stride], *right = left + 2 * stride;
    for (Index c = 0; c < stride; ++c) {
      box[c] = lesser(left[c], right[c]);
      box[stride + c] = greater(left[stride + c], right[stride + c]);
    }
  }
}

}  // namespace ib::mi
