// From sums of products to estimates, by the steps of information/linear.hpp on one thread.
#pragma once

#include "common/cpu/buffer.hpp"
#include "common/cpu/dispatch.hpp"
#include "common/cpu/thread_pool.hpp"
#include "information/linear.hpp"

namespace ib {

namespace mi {

// The elimination of x'x, which later batches of draws reuse.
struct Factor {
  Matrix<double> rows;  // the first batch's products; null before it
  Pivots pivots{};
  runtime::Buffer<double> scratch;
  runtime::Buffer<Index> indices;
};

}  // namespace mi

// Writes draw i's estimate to values[i * step]. The first call makes the factor; a later one reuses
// it, and its job needs no x'x.
IB_PER_ISA(mi::Status solve_linear(const mi::LinearJob& job, mi::Factor& factor, double* values,
                                   Index step, runtime::Context& context));

// The estimate for each of `width` columns alone. `sums` holds the covariance of q features, and to
// its right the sums of add_column_products; it is overwritten. False if the n rows are too few.
IB_PER_ISA(bool solve_columns(Matrix<double> sums, Index q, Index width, Index n, double* values,
                              runtime::Context& context));

}  // namespace ib
