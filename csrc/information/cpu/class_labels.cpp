// What the KSG methods give for class labels on both sides, where there are no distances to use.
// It is the adjusted mutual information (Vinh, Epps and Bailey 2010) times the smaller entropy, so
// that it averages zero over all pairings and is that entropy if one side determines the other.
#include <cmath>

#include "information/cpu/contingency.hpp"

namespace ib::mi {
namespace {

Partition classes_of(const Columns& labels) {
  Partition classes{std::vector<Index>(labels.n), Index(labels.summaries[0].high) + 1};
  for (Index row = 0; row < labels.n; ++row) classes.cells[row] = Index(labels.samples.at(row, 0));
  return classes;
}

}  // namespace

double unbiased_count_log_count(Index count) { return count * (digamma(count / 2 + 0.5) + M_LN2); }

AdjustedInformation::AdjustedInformation(const Contingency& table, Index n_rows) {
  const double n = double(n_rows), x = table.x_alone(), y = table.y_alone();
  expected_ = table.expected();
  room_ = lesser(x, y) - expected_;
  // If every row is a class of its own, all pairings are alike.
  if (room_ < kRoundingPerRow * n) room_ = 0;
  entropy_ = std::log(n) - greater(x, y) / n;
}

double AdjustedInformation::operator()(double observed) const {
  return room_ > 0 ? entropy_ * (observed - expected_) / room_ : 0;
}

void estimate_classes(const Group& group, const ResultCell& cell) {
  const Contingency table(group, unbiased_count_log_count, classes_of(cell.x), classes_of(group.y));
  const AdjustedInformation information(table, group.n());
  for (Index draw = 0; draw < group.n_draws(); ++draw) {
    cell.values[draw * cell.step] = information(table.observed(draw));
  }
}

}  // namespace ib::mi
