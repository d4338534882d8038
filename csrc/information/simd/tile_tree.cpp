// Exact neighbour searches in the maximum norm among float32 points whose order in each column is
// already known, as it is for normal scores. One search serves both of "auto"'s values of k.
//
// The k-d tree's leaves are tiles of one vector of points. A tile's points search together, one in
// each lane, and keep their nearest distances in registers. kd_tree.hpp is the general tree, for
// float64 points with ties and any k.
#include "common/cpu/buffer.hpp"
#include "common/simd/vector.hpp"
#include "information/cpu/auto/kernels.hpp"
#include "information/simd/any_less.hpp"

namespace ib::IB_ISA {
namespace {

using namespace mi::automatic;
using runtime::Buffer;
using Floats = Vector<float>;
using Integers = Vector<std::int32_t>;

constexpr Index kTile = kLanes<float>, kTilesPerTask = 128;
constexpr float kFar = __builtin_huge_valf();

IB_INLINE Floats magnitude(Floats value) { return Floats(Integers(value) & 0x7fffffff); }

// Node 1 is the root, node i has the children 2i and 2i + 1, and tile t is node first_leaf + t.
// `kWidth` is the number of columns, or 0 if that is known only at run time.
template <int kWidth>
class TileTree {
 public:
  TileTree(runtime::Context& context, const Points& points)
      : n_(points.n), width_(points.width), n_tiles_(ceil_div(n_, kTile)), rows_(n_) {
    while (first_leaf_ < n_tiles_) first_leaf_ *= 2;
    place_rows(context, points);
    fill_tiles(points);
  }

  IB_INLINE Index width() const { return kWidth ? kWidth : width_; }
  IB_INLINE Index size(Index tile) const { return lesser(kTile, n_ - tile * kTile); }
  // The row in a lane. Spare lanes of the last tile repeat its last point.
  IB_INLINE Row row(Index tile, Index lane) const {
    return rows_[lesser(tile * kTile + lane, n_ - 1)];
  }

  template <class Body>
  void for_each_tile(runtime::Context& context, const Body& body) const {
    runtime::parallel_for(context, ceil_div(n_tiles_, kTilesPerTask), [&](Index task, int) {
      const Index last = lesser(n_tiles_, (task + 1) * kTilesPerTask);
      for (Index tile = task * kTilesPerTask; tile < last; ++tile) body(tile);
    });
  }

  // Calls visit(distances) for every point that may be closer than `reach` to one of the tile's
  // points, nearer tiles first. `visit` may shrink `reach`.
  template <class Visit>
  IB_INLINE void search(Index tile, const Floats& reach, const Visit& visit) const {
    Floats query[kWidth ? kWidth : kMostAllColumns];
    for (Index c = 0; c < width(); ++c) query[c] = load(column(tile, c));
    // The stack starts with the tile on top of the siblings of its ancestors.
    Index stack[64], top = 0;
    for (Index step = first_leaf_ / 2; step > 0; step /= 2) {
      stack[top++] = ((first_leaf_ + tile) >> __builtin_ctzll(step)) ^ 1;
    }
    stack[top++] = first_leaf_ + tile;
    while (top > 0) {
      const Index node = stack[--top];
      const float *low = box(node), *high = low + width();
      Floats gap{};
      for (Index c = 0; c < width(); ++c) {
        gap = greater(gap, greater(low[c] - query[c], query[c] - high[c]));
      }
      if (!any_less(gap, reach)) continue;
      if (node < first_leaf_) {
        stack[top++] = 2 * node + 1;
        stack[top++] = 2 * node;
        continue;
      }
      const Index other = node - first_leaf_;
      for (Index lane = 0; lane < size(other); ++lane) {
        Floats distance = magnitude(query[0] - column(other, 0)[lane]);
        for (Index c = 1; c < width(); ++c) {
          distance = greater(distance, magnitude(query[c] - column(other, c)[lane]));
        }
        visit(distance);
      }
    }
  }

 private:
  IB_INLINE float* column(Index tile, Index c) const {
    return &tiles_[(tile * width() + c) * kTile];
  }
  IB_INLINE float* box(Index node) const { return &boxes_[node * 2 * width()]; }

  // Splits all nodes of a level in one pass over the rows, taken in the order of that level's
  // column.
  void place_rows(runtime::Context& context, const Points& points) {
    Buffer<Row> node_of(n_), seen(2 * first_leaf_);
    for (Index row = 0; row < n_; ++row) node_of[row] = 1;
    for (Index node = 0; node < 2 * first_leaf_; ++node) seen[node] = 0;
    for (Index half = first_leaf_ * kTile / 2, level = 0; half >= kTile; half /= 2, ++level) {
      const Row* order = points.orders[level % width()];
      for (Index i = 0; i < n_; ++i) {
        Row& node = node_of[order[i]];
        node = 2 * node + (seen[node]++ >= half);
      }
      context.check();
    }
    for (Index row = 0; row < n_; ++row) {
      rows_[(node_of[row] - first_leaf_) * kTile + seen[node_of[row]]++] = Row(row);
    }
  }

  // Copies the points into their tiles, and gives every node its bounding box.
  void fill_tiles(const Points& points) {
    tiles_.reserve(n_tiles_ * width() * kTile);
    boxes_.reserve(4 * first_leaf_ * width());
    for (Index tile = 0; tile < first_leaf_; ++tile) {
      for (Index c = 0; c < width(); ++c) {
        float low = kFar, high = -kFar;
        for (Index lane = 0; tile < n_tiles_ && lane < kTile; ++lane) {
          const float value = column(tile, c)[lane] = points.values[c][row(tile, lane)];
          low = lesser(low, value);
          high = greater(high, value);
        }
        box(first_leaf_ + tile)[c] = low;
        box(first_leaf_ + tile)[width() + c] = high;
      }
    }
    for (Index node = first_leaf_ - 1; node > 0; --node) {
      const float *left = box(2 * node), *right = box(2 * node + 1);
      for (Index c = 0; c < width(); ++c) box(node)[c] = lesser(left[c], right[c]);
      for (Index c = width(); c < 2 * width(); ++c) box(node)[c] = greater(left[c], right[c]);
    }
  }

  const Index n_, width_, n_tiles_;
  Index first_leaf_ = 1;
  Buffer<Row> rows_;  // in tree order
  Buffer<float> tiles_, boxes_;
};

template <int kWidth>
void find_radii(runtime::Context& context, const Points& points, Matrix<float> radii) {
  constexpr int kLast = kNeighbours[kScales - 1];
  const TileTree<kWidth> tree(context, points);
  tree.for_each_tile(context, [&](Index tile) {
    Floats nearest[kLast + 1];  // in rising order; the first is the point itself
    for (Floats& distance : nearest) distance = splat(kFar);
    tree.search(tile, nearest[kLast], [&](Floats distance) {
      // In few columns most points visited are near, and the test would cost more than it saves.
      if (kWidth == 0 && !any_less(distance, nearest[kLast])) return;
#pragma GCC unroll 16
      for (int i = kLast; i > 0; --i) {
        nearest[i] = lesser(nearest[i], greater(nearest[i - 1], distance));
      }
      nearest[0] = lesser(nearest[0], distance);
    });
    float found[kLast + 1][kTile];
#pragma GCC unroll 16
    for (int i = 0; i <= kLast; ++i) store(found[i], nearest[i]);
    for (int scale = 0; scale < kScales; ++scale) {
      const Index k = lesser<Index>(kNeighbours[scale], points.n - 1);
      for (Index lane = 0; lane < tree.size(tile); ++lane) {
        radii[scale][tree.row(tile, lane)] = found[k][lane];
      }
    }
  });
}

template <int kWidth>
void count_by_tree(runtime::Context& context, const Points& points, Matrix<const float> radii,
                   Matrix<Row> counts) {
  const TileTree<kWidth> tree(context, points);
  tree.for_each_tile(context, [&](Index tile) {
    Floats radius[kScales];
    Integers closer[kScales] = {};
    for (int scale = 0; scale < kScales; ++scale) {
      float gathered[kTile];
      for (Index lane = 0; lane < kTile; ++lane)
        gathered[lane] = radii[scale][tree.row(tile, lane)];
      radius[scale] = load(gathered);
    }
    tree.search(tile, radius[kScales - 1], [&](Floats distance) {
      for (int scale = 0; scale < kScales; ++scale) closer[scale] -= distance < radius[scale];
    });
    for (int scale = 0; scale < kScales; ++scale) {
      for (Index lane = 0; lane < tree.size(tile); ++lane) {
        counts[scale][tree.row(tile, lane)] = closer[scale][lane];
      }
    }
  });
}

// In one column, a point's closer neighbours are a range of ranks. A table of evenly spaced values
// gives a rank at or before each end of the range, and a short walk finds the end itself.
void count_in_order(const Points& points, Matrix<const float> radii, Matrix<Row> counts) {
  const Index n = points.n, n_cells = 8 * n;
  Buffer<float> sorted(n + 2);
  for (Index i = 0; i < n; ++i) sorted[i] = points.values[0][points.orders[0][i]];
  sorted[n] = sorted[n + 1] = kFar;
  const double lowest = sorted[0], per_unit = n_cells / greater(sorted[n - 1] - lowest, 1e-30);
  const double last_cell = double(n_cells);
  const auto cell_of = [&](double value) {
    return Index(lesser(greater((value - lowest) * per_unit, 0.0), last_cell));
  };
  Buffer<Row> before(n_cells + 2);  // the points in earlier cells
  for (Index cell = 0; cell < n_cells + 2; ++cell) before[cell] = 0;
  for (Index i = 0; i < n; ++i) ++before[cell_of(sorted[i]) + 1];
  for (Index cell = 0, total = 0; cell <= n_cells; ++cell) before[cell] = total += before[cell];
  // The number of leading points that pass a test, which changes within rounding of `edge`.
  const auto leading = [&](double edge, const auto& passes) {
    constexpr double kRounding = 0x1p-20;
    Index rank = before[cell_of(edge - kRounding)];
    rank += passes(sorted[rank]);
    while (passes(sorted[rank])) ++rank;
    return rank;
  };
  for (Index i = 0; i < n; ++i) {
    const Row row = points.orders[0][i];
    for (int scale = 0; scale < kScales; ++scale) {
      const float value = sorted[i], radius = radii[scale][row];
      const Index first = leading(value - radius, [&](float v) { return value - v >= radius; });
      const Index last = leading(value + radius, [&](float v) { return v - value < radius; });
      counts[scale][row] = Row(greater(last - first, Index(0)));
    }
  }
}

}  // namespace

void neighbour_radii(runtime::Context& context, const Points& points, Matrix<float> radii) {
  if (points.width == 1) return find_radii<1>(context, points, radii);
  if (points.width == 2) return find_radii<2>(context, points, radii);
  if (points.width == 3) return find_radii<3>(context, points, radii);
  find_radii<0>(context, points, radii);
}

void count_closer(runtime::Context& context, const Points& points, Matrix<const float> radii,
                  Matrix<Row> counts) {
  if (points.width == 1) return count_in_order(points, radii, counts);
  if (points.width == 2) return count_by_tree<2>(context, points, radii, counts);
  count_by_tree<0>(context, points, radii, counts);
}

}  // namespace ib::IB_ISA
