// A float64 matrix that owns its memory, and the linear algebra that "auto" does with it.
//
// Samples are stored with a row for each variable and a column for each observation, so that every
// loop runs along the observations and a fold is a range of columns.
#pragma once

#include <memory>
#include <vector>

#include "common/cpu/partition.hpp"
#include "information/cpu/auto/kernels.hpp"

namespace ib::mi::automatic {

using runtime::Context;

// Part of a matrix. It owns nothing.
struct Block {
  Matrix<double> entries;
  Index rows = 0, columns = 0;

  double* operator[](Index row) const { return entries[row]; }
  Block column_range(Range range) const {
    return {entries.from(0, range.begin), rows, range.size()};
  }
  Block row_range(Range range) const { return {entries.from(range.begin), range.size(), columns}; }
  Block first_rows(Index count) const { return row_range({0, lesser(count, rows)}); }
  operator Matrix<const double>() const { return {entries.data, entries.stride}; }
};

class Dense : public Block {
 public:
  Dense() = default;
  // The entries are not initialised. Each row is followed by zeros, up to a whole cache line.
  Dense(Index rows, Index columns);
  static Dense zeros(Index rows, Index columns);
  static Dense copy_of(Block source);

 private:
  std::unique_ptr<void, void (*)(void*)> memory_{nullptr, runtime::release};
};

// Calls body(i) for `count` items that each take about `length` steps, in parallel.
template <class Body>
void for_each_item(Context& context, Index count, Index length, const Body& body) {
  RowChunks(count, ceil_div(kLightRows, length)).run(context, [&](Index, Index i, Index last) {
    for (; i < last; ++i) {
      body(i);
      if (length > kLightRows) context.check();
    }
  });
}

double dot(const double* a, const double* b, Index n);
void copy(Block from, Block to);
// to += factor · from.
void add(Block from, double factor, Block to);
Dense transposed(Block a);
// The rows of `top`, and below them those of `bottom`.
Dense stacked(Block top, Block bottom);
Dense chosen_rows(Block a, const std::vector<Index>& rows);
// The sum of squares down each column, as one row.
Dense squared_lengths(Block a);
// Gives each row mean 0 and variance 1. A constant row becomes zeros.
void standardise(Context& context, Block a);

// a b, in a new matrix or in `out`.
Dense multiply(Context& context, Block a, Block b);
void multiply(Context& context, Block a, Block b, Block out);
// a b'.
Dense row_products(Context& context, Block a, Block b);
// The same where the result is known to be symmetric, in half the time.
Dense symmetric_products(Context& context, Block a, Block b);

// W such that W gram W' is the identity, with no row for a direction that has no variance.
Dense whitener(Block gram);
// The log-determinant of a positive semi-definite matrix with entries near 1.
double log_determinant(Block gram);
// The rows w that solve (gram + ridge · 1) w = b, for each row b of `right`.
Dense solve(Block gram, double ridge, Block right);

// About the `count` leading principal components of centred rows, with their variances kept. There
// are fewer if the rows span less.
Dense principal_components(Context& context, Block a, Index count);

struct Eigenpairs {
  std::vector<double> values;  // falling
  Dense vectors;               // one in each row
};
// The leading eigenpairs of a positive semi-definite matrix, at most 16 of them.
Eigenpairs leading_eigenpairs(Context& context, Block matrix);

}  // namespace ib::mi::automatic
