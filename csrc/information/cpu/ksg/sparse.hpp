// KSG on a sparse column against a y of few values, in time that follows the entries.
//
// The zeros that share a value of y are copies of one point. No search for neighbours sees more
// than k + 2 copies, so the rest are left out, and added back to the counts.
#pragma once

#include <vector>

#include "information/cpu/group.hpp"
#include "information/ksg.hpp"

namespace ib::mi {

// The distinct values of a y of one column, ascending.
struct Levels {
  std::vector<double> values;
  std::vector<Index> sizes, examples;  // how many rows have each, and one of them
  std::vector<Index> of_row;

  Levels(const Ranked* sorted, Index n);
};

// The entries of one column, and then the zeros that are kept.
class SparseColumn {
 public:
  // Whether leaving zeros out would at least halve the rows.
  static bool is_worthwhile(const Group& group, const Levels& levels, Index column);
  SparseColumn(const Group& group, const Levels& levels, Index column);

  Index left_out() const { return left_out_.back(); }
  // Adds the zeros left out to a row's counts: in y, those within `radius` of its y; and if its
  // radius in x reaches zero, all of them in x, and the former jointly.
  void add_left_out(Counts& counts, bool reaches_zero, double y, double radius) const;

  // For each row kept: its entry, its row of y, and how many rows it stands for.
  std::vector<Index> entries, rows, weights;

 private:
  const Levels& levels_;
  std::vector<Index> left_out_{0};  // below each level
};

}  // namespace ib::mi
