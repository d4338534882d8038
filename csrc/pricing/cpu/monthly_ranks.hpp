// Ranks one characteristic within each month of a panel, into (-1, 1), ties at their mean rank.
// It can also correlate the ranks, and their changes since the month before, with another column,
// which is how look-ahead is detected.
#pragma once

#include "common/cpu/thread_pool.hpp"

namespace ib {

// Ranks go into tiles of this many rows, which keep each column contiguous.
constexpr Index kRankTile = 256;

// Pearson's correlation over the rows that have both values. NaN where there is none.
struct Correlation {
  double value;
  Index n_pairs;
};

struct MonthSummary {
  Index n_values;      // that are not NaN
  Correlation level;   // of the ranks with `others`
  Correlation change;  // of each stock's change in rank with `others`
};

struct RankJob {
  const double* column;
  const Index *rows, *offsets;  // month t is column[rows[i]] for offsets[t] ≤ i < offsets[t + 1]
  Index n_months;
  float* tiles;  // out: 2·midrank / (count + 1) − 1, and 0 for NaN
  Index tile_stride;
  const float* others;           // null, or a value for each i
  const std::int32_t* previous;  // with `others`: i's stock's place within the month before, or −1
  MonthSummary* summaries;       // out: one for each month
};

void rank_months(runtime::Context& context, const RankJob& job);

}  // namespace ib
