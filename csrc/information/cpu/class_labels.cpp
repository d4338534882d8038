// What the KSG methods give for class labels on both sides, where there are no distances to use.
// It is the adjusted mutual information (Vinh, Epps and Bailey 2010) times the smaller entropy, so
// that it averages zero over all pairings and is that entropy if one side determines the other.
#include <cmath>

#include "information/cpu/contingency.hpp"

namespace ib::mi {
namespace {

// c ln c, with the logarithm of Grassberger (2003), which has little bias even at small counts.
double count_log_count(Index count) { return count * (digamma(count / 2 + 0.5) + M_LN2); }

Partition classes_of(const Columns& labels) {
  Partition classes{std::vector<Index>(labels.n), Index(labels.summaries[0].high) + 1};
  for (Index row = 0; row < labels.n; ++row) classes.cells[row] = Index(labels.samples.at(row, 0));
  return classes;
}

}  // namespace

void estimate_classes(const Group& group, const ResultCell& cell) {
  const Contingency table(group, count_log_count, classes_of(cell.x), classes_of(group.y));
  const double n = double(group.n()), x = table.x_alone(), y = table.y_alone();
  const double expected = table.expected(), room = lesser(x, y) - expected;
  // If every row is a class of its own, all pairings are alike.
  if (room < kRoundingPerRow * n) return;
  const double entropy = std::log(n) - greater(x, y) / n;
  for (Index draw = 0; draw < group.n_draws(); ++draw) {
    cell.values[draw * cell.step] = entropy * (table.observed(draw) - expected) / room;
  }
}

}  // namespace ib::mi
