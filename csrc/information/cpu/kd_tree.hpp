// Builds and owns the k-d tree that kd_search.hpp describes.
#pragma once

#include <vector>

#include "information/cpu/columns.hpp"
#include "information/cpu/kd_search.hpp"

namespace ib::mi {

// Row i is x[i], followed by y[partner[i]] if there is a y. At least two columns in all.
struct PointSource {
  const Standardised& x;
  const Standardised* y = nullptr;
  const Index* partner = nullptr;

  Index width() const { return x.width + (y ? y->width : 0); }
  double at(Index row, Index column) const {
    return column < x.width ? x[row][column] : (*y)[partner[row]][column - x.width];
  }
};

class KdTree {
 public:
  KdTree(runtime::Context& context, const PointSource& source);

  const KdView& view() const { return view_; }
  Index row(Index position) const { return items_[position].row; }

  // Calls body(node number, node) for each leaf, in parallel.
  template <class Body>
  void for_each_leaf(runtime::Context& context, const Body& body) const {
    runtime::parallel_for(context, Index(leaves_.size()),
                          [&](Index leaf, int) { body(leaves_[leaf], nodes_[leaves_[leaf]]); });
  }

 private:
  void split_nodes(runtime::Context& context, const PointSource& source);

  runtime::Buffer<Ranked> items_;
  std::vector<KdNode> nodes_;
  std::vector<Index> leaves_;
  runtime::Buffer<double> points_, boxes_, grids_;
  runtime::Buffer<RowSet> sets_;
  KdView view_;
};

}  // namespace ib::mi
