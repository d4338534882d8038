// The vectorised passes over samples: column summaries, sums of products, and the read-out.
#pragma once

#include "core/readout.hpp"
#include "cpu/dispatch.hpp"
#include "runtime/pool.hpp"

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

// Adds to `sums` the upper triangle of x'x, and from column round_up(x.width, kPadding) on, x't,
// over rows [first, last). t has `n_targets` columns, and kPadding readable numbers past its end.
IB_PER_ISA(void add_products(const mi::Centred& x, Matrix<const double> t, Index n_targets,
                             Index first, Index last, Matrix<double> sums));

IB_PER_ISA(mi::Status finish_readout(const mi::Readout& job, double* values, Index step,
                                     runtime::Context& context));

}  // namespace ib
