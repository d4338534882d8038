// The vectorised passes over samples: column summaries and sums of products.
#pragma once

#include "common/cpu/dispatch.hpp"
#include "information/samples.hpp"

namespace ib {

namespace mi {

// Rows of sums are padded to this many doubles.
constexpr Index kPadding = 8;

// The centred live columns of some samples.
struct Centred {
  Samples samples;
  Index width;
  const Index* live;
  const double *gains, *offsets;
  const Samples* upcoming;  // if not null, its rows are fetched into the cache along the way
};

}  // namespace mi

// Writes three rows of samples.width numbers: minima, maxima, and sums times `weight`.
IB_PER_ISA(void summarise(const mi::Samples& samples, Index n, double weight, double* out));

// Adds to `sums` the upper triangle of x'x if `squares`, and from column round_up(x.width,
// kPadding) on, x't, over rows [first, last). t has `n_targets` columns, and kPadding readable
// numbers past its end.
IB_PER_ISA(void add_products(const mi::Centred& x, Matrix<const double> t, Index n_targets,
                             Index first, Index last, bool squares, Matrix<double> sums));

// Adds to `sums` t'x, then a row of x's sums and one of its sums of squares. It takes the first
// x.width columns, live or not.
IB_PER_ISA(void add_column_products(const mi::Centred& x, Matrix<const double> t, Index n_targets,
                                    Index first, Index last, Matrix<double> sums));

}  // namespace ib
