// A table of counts of x's cells against y's, summed through a term such as c ln c: as the rows are
// paired, and on average over all pairings.
#pragma once

#include <map>
#include <vector>

#include "information/cpu/group.hpp"

namespace ib::mi {

// Sums of terms that differ by less than this, times the rows, are equal but for rounding.
constexpr double kRoundingPerRow = 1e-9;

struct Partition {
  std::vector<Index> cells;  // of each row
  Index n_cells;
};

class Contingency {
 public:
  // A function of a cell's count, which must be zero for an empty cell.
  using Term = double (*)(Index count);
  // How many occupied cells hold each number of rows.
  using Sizes = std::map<Index, Index>;

  Contingency(const Group& group, Term term, Partition x, Partition y);
  // From the margins alone, for a caller that counts the cells itself and so needs no `observed`.
  Contingency(runtime::Context& context, Term term, Sizes x, Sizes y);

  double observed(Index draw) const;
  double expected() const;
  double total(const Sizes& sizes) const;
  double x_alone() const { return total(x_sizes_); }
  double y_alone() const { return total(y_sizes_); }

 private:
  template <class CellOf>
  Sizes sizes_of(Index n_cells, const CellOf& cell_of) const;
  template <class TermOf>
  double expected_term(Index a, Index b, const TermOf& term) const;

  runtime::Context& context_;
  Index n_ = 0;
  const Group* group_ = nullptr;
  Term term_;
  Partition x_{}, y_{};
  Sizes x_sizes_, y_sizes_;
};

// c ln c, with the logarithm of Grassberger (2003), which has little bias even at small counts.
double unbiased_count_log_count(Index count);

// The information in a table of those terms, adjusted for chance. See class_labels.cpp.
class AdjustedInformation {
 public:
  AdjustedInformation(const Contingency& table, Index n_rows);
  // From the sum of the cells' terms.
  double operator()(double observed) const;

 private:
  double expected_, room_, entropy_;
};

}  // namespace ib::mi
