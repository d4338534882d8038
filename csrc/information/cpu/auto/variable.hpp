// One side of a group, x or y, ranked once for every layer and permutation that uses it.
#pragma once

#include <vector>

#include "information/cpu/auto/dense.hpp"
#include "information/cpu/columns.hpp"

namespace ib::mi::automatic {

// What the caller says about a side's values.
enum class Reading { from_data, numbers, labels };

struct Variable {
  const Columns& columns;
  // Whether the rows are unordered labels, given as such or as one-hot columns.
  bool labels;
  // Whether there are few distinct rows, or they are labels.
  bool discrete = false;
  // Whether the distinct rows are to be tried as classes.
  bool may_be_labels = false;
  // Each row's number among the distinct rows, and how many rows have each number. The numbers
  // depend only on the ranks, and not on the order of the rows.
  std::vector<Row> codes, sizes;

  Variable(Context& context, const Columns& columns, Reading reading);

  Index n() const { return columns.n; }
  Index width() const { return columns.width(); }
  Index n_distinct() const { return Index(sizes.size()); }
  // For each row, twice its mid-rank in a column, from 2 to 2n.
  Row* doubled_ranks(Index column) const { return &doubled_ranks_[column * n()]; }

 private:
  void rank_columns(Context& context);
  bool code_one_hot();
  void code_rows(Context& context);
  void code_runs(const Ranked* sorted);

  runtime::Buffer<Row> doubled_ranks_;
};

// Reads a side as labels if it was given as such, as numbers if `numbers`, and else from its data.
Variable variable_of(Context& context, const Columns& columns, bool numbers);

// For each row, twice its mid-rank, from the rows in sorted order.
void write_doubled_ranks(const Ranked* sorted, Index n, Row* ranks);

// The most information that a side can hold: its entropy if it is discrete, and else infinity.
double ceiling_of(const Variable& side);

// The entropy, in nats, of classes with these sizes.
double entropy_of(const std::vector<Row>& sizes);

// `rows` in rising order of keys[row], which are below `n_keys`. Ties keep their order.
std::vector<Row> sorted_by(const std::vector<Row>& rows, const std::vector<Row>& keys,
                           Index n_keys);

}  // namespace ib::mi::automatic
