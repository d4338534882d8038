// Indexes one leaf of a k-d tree: its bounding box, its grid of bins, and the bitmap of each bin.
#include "information/simd/kd_walk.hpp"

namespace ib::IB_ISA {

using namespace kd;

void index_leaf(const KdView& tree, Index node) {
  const KdNode& leaf = tree.nodes[node];
  const Index stride = tree.stride;
  const double* points = tree.points + leaf.first * stride;
  double *low = tree.boxes + node * 2 * stride, *high = low + stride;
  const auto enclose = [&](double* least, double* most, Index step) {
    for (Index c = 0; c < stride; ++c) least[c] = most[c] = points[c];
    for (Index i = step; i < leaf.count; i += step) {
#pragma omp simd
      for (Index c = 0; c < stride; ++c) {
        least[c] = lesser(least[c], points[i * stride + c]);
        most[c] = greater(most[c], points[i * stride + c]);
      }
    }
  };
  enclose(low, high, 1);
  if (!tree.sets) return;

  // The bins span a sample of the points and a little more, so that an outlier rarely wastes them.
  double *start = tree.grids + leaf.leaf * 2 * stride, *rate = start + stride;
  enclose(start, rate, greater(Index(1), leaf.count / 32));
  for (Index c = 0; c < stride; ++c) {
    const double spread = rate[c] > start[c] ? (rate[c] - start[c]) / 4 : kInfinity;
    const double end = lesser(high[c], rate[c] + spread);
    const double first = greater(low[c], start[c] - spread);
    const double range = greater(end - first, 0x1p-44 * __builtin_fabs(first) + 1e-30);
    rate[c] = (tree.last_bin - 2) / range;
    start[c] = first - 1.5 / rate[c];
  }
  for (Index c = 0; c < tree.width; ++c) {
    RowSet* sets = tree.sets + (leaf.leaf * tree.width + c) * kLeafSets;
    __builtin_memset(sets, 0, kLeafSets * sizeof(RowSet));
    for (Index i = 0; i < leaf.count; ++i) {
      const int bin = int(place_in_grid(points[i * stride + c], start[c], rate[c], tree.last_bin));
      sets[bin + 1].words[i / 64] |= 1ULL << (i % 64);
    }
    for (Index bin = 1; bin < kLeafSets; ++bin) {
      for (int w = 0; w < kWords; ++w) sets[bin].words[w] |= sets[bin - 1].words[w];
    }
  }
}

}  // namespace ib::IB_ISA
