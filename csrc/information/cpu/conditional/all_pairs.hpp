// The counts of KSG given z, from the distances between all pairs of rows that are near in one
// column of z. If k is a large share of the rows, as is usual in tests of independence, a tree
// prunes little and this is faster.
#pragma once

#include "common/cpu/dispatch.hpp"
#include "common/cpu/partition.hpp"
#include "information/ksg.hpp"

namespace ib {

namespace mi {

// The rows within one row's counting radius: jointly and in (x, z) and (y, z), and in z alone.
struct ConditionalCounts {
  Counts with_z;
  Index z;
};

// A radius never reaches into another class.
IB_INLINE double radius_within_class(double kth_distance, double margin) {
  return lesser(counting_radius(kth_distance, margin), kClassGap / 2);
}

// A row for each variable and a column for each of n points.
struct PointColumns {
  Matrix<const double> values;
  Index width;
};

// The points are in rising order of z's first column.
struct ConditionalPoints {
  // The columns from n up to the next multiple of this are infinite.
  static constexpr Index kPadding = 16;

  PointColumns x, y, z;
  Index n;
  double margin;  // as in Standardiser
};

}  // namespace mi

// Fills in counts[row] for these rows.
IB_PER_ISA(void count_all_pairs(const mi::ConditionalPoints& points, Index k, Range rows,
                                mi::ConditionalCounts* counts));

}  // namespace ib
