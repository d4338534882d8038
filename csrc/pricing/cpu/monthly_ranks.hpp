// Ranks one characteristic within each month of a panel, into (-1, 1), ties at their mean rank.
// It can also correlate the ranks with another column, which is how look-ahead is detected.
#pragma once

#include "common/cpu/thread_pool.hpp"

namespace ib {

// Ranks go into tiles of this many rows, which keep each column contiguous.
constexpr Index kRankTile = 256;

struct RankJob {
  const double* column;
  const Index *rows, *offsets;  // month t is column[rows[i]] for offsets[t] ≤ i < offsets[t + 1]
  Index n_months;
  float* tiles;  // out: 2·midrank / (count + 1) − 1, and 0 for NaN
  Index tile_stride;
  const float* others;   // null, or a value for each i
  double* correlations;  // out: of the ranks with those, by month; NaN where there is none
};

// Returns the number of values that are not NaN.
Index rank_months(runtime::Context& context, const RankJob& job);

}  // namespace ib
