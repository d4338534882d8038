// Exact neighbour searches in the maximum norm, on a k-d tree whose leaves carry bitmap indexes.
//
// A leaf holds up to 512 points. For each dimension it cuts its range into bins and keeps, for each
// bin, the set of its points in lower bins: one cache line. Two such lines give the points that
// may lie in an interval, and their intersection over the dimensions those that may lie in a cube.
// So 512 pairs cost two loads a dimension, and only the few survivors get an exact distance. The
// tree prunes in few dimensions; in many it cannot, and the bitmaps do the work.
#pragma once

#include "common/cpu/dispatch.hpp"
#include "common/cpu/thread_pool.hpp"
#include "common/types.hpp"

namespace ib {

namespace mi {

constexpr Index kLeafRows = 512;
// A leaf's sets for each dimension: 61 bins, the two beyond their ends, and the set of all.
constexpr Index kLeafSets = 64;
// A tree of no more points than this has no bitmaps.
constexpr Index kPlainRows = 48;

struct alignas(64) RowSet {
  std::uint64_t words[kLeafRows / 64];
};

struct KdNode {
  Index first, count;  // its points, in tree order
  Index parent = 0;
  Index left = 0;  // the right child follows it; 0 in a leaf
  Index leaf = 0;  // its number among the leaves
};

// Up to four dimensions are unrolled; more are padded with zeros to whole vectors.
constexpr Index kUnrolledWidth = 4;
constexpr Index padded_width(Index width) {
  return width <= kUnrolledWidth ? width : round_up(width, 8);
}

struct KdView {
  Index n, width, stride;
  double* points;  // (n, stride), in tree order
  const KdNode* nodes;
  double* boxes;  // (nodes, 2, stride): lowest and highest corner
  double* grids;  // (leaves, 2, stride): where the bins start, and the bins per unit
  RowSet* sets;   // (leaves, width, kLeafSets)
  // A variable, since compilers turn a clamp to a constant into slow branches.
  double last_bin = kLeafSets - 2;
};

}  // namespace mi

// Fills in the box, the grid and the sets of a leaf node.
IB_PER_ISA(void index_leaf(const mi::KdView& tree, Index node));

// For each point of a leaf node, the `n_nearest` smallest distances to any point, itself included.
// The three largest come last, ascending. `positions`, unless null, gets those points' places in
// the tree.
IB_PER_ISA(void find_nearest(const mi::KdView& tree, Index node, Index n_nearest, double* distances,
                             Index* positions, runtime::Context& context));

// For each point of a leaf node, the points within its radius, inclusive. Skips negative radii.
IB_PER_ISA(void count_within(const mi::KdView& tree, Index node, const double* radii, Index* counts,
                             runtime::Context& context));

}  // namespace ib
