// The null of a group: which row of y each row of x is paired with, in each draw.
//
// Without z, a draw shuffles y or shifts it circularly. Given z, it must keep y's link to z, so it
// shuffles only among neighbours in z (after Runge 2018). Neighbours still differ, by much if z has
// several columns. So for a y of one column it is the residuals from y's trend in z that are
// shuffled or shifted (Freedman and Lane 1983), and y's own values are then dealt out in the order
// of the trend plus the moved residuals.
#pragma once

#include <vector>

#include "information/cpu/columns.hpp"

namespace ib::mi {

class Pairing {
 public:
  // `z` is null if nothing is given.
  Pairing(runtime::Context& context, const Problem& problem, const EstimatorOptions& options,
          Index group, const Columns& y, const Columns* z);

  // Row i of x goes with row partner[i] of y. Draw 0 is the data as given.
  void pair(Index* partner, Index draw) const;

 private:
  void prepare_for_given(const Columns& y, const Columns& z);
  void shuffle_within_cells(Index* partner, Index draw) const;
  void restore_trend(Index* partner) const;

  runtime::Context& context_;
  const Problem& problem_;
  const std::uint64_t seed_;
  const Index group_, n_;
  std::vector<std::vector<Index>> cells_;  // the rows of each; none without z
  std::vector<double> trend_, residuals_;  // of y's normal scores; empty if y itself is moved
  std::vector<Index> y_order_;             // the rows in rising order of y
};

}  // namespace ib::mi
