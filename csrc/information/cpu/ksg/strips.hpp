// An exact neighbour search in the maximum norm between two columns whose orders are known, for
// KSG's default k. It needs no tree, which is most of the cost where one column meets many others.
//
// The rows are cut into strips by x, and each strip is in order of y. A row scans up and down its
// own strip and the next ones, until they are farther than the neighbours that it has found.
#pragma once

#include "common/cpu/dispatch.hpp"
#include "common/cpu/sort.hpp"

namespace ib {

namespace mi {

constexpr Index kStripNeighbours = 3;
// A strip must fill a vector. With more rows, ties and outliers could cost more than a tree does.
constexpr Index kFewestStripRows = 64, kMostStripRows = 1 << 15;

struct Strips {
  Index count;
  const Index* starts;       // strip s is the points [starts[s], starts[s + 1])
  const double *low, *high;  // of x in each strip
  const double *x, *y;       // of each point
};

// A row's distances to itself and to its neighbours, in rising order.
struct StripDistances {
  double to[kStripNeighbours + 1];
};

// The distances of each row. `x` and `y` are the sorted
// columns, and row i of x goes with row partner[i] of y.
runtime::Buffer<StripDistances> search_strips(runtime::Context& context, const Ranked* x,
                                              const Ranked* y, const Index* partner, Index n);

}  // namespace mi

// The same for the points of one strip. `distances` is indexed like strips.x.
IB_PER_ISA(void search_strip(const mi::Strips& strips, Index strip, mi::StripDistances* distances));

}  // namespace ib
