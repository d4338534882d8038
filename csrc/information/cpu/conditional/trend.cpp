// Whitens the basis within the cells, and projects columns off both.
#include "information/cpu/conditional/trend.hpp"

namespace ib::mi::automatic {
namespace {

// A column is a function of z if no more than this share of its variance is left.
constexpr double kLeastShareLeft = 1e-10;

}  // namespace

Trend::Trend(Context& context, Block basis, Labels cells)
    : context_(context), cells_(std::move(cells)) {
  if (basis.rows == 0) return;
  // With no basis yet, this takes out only the cells' means.
  const Dense within_cells = Dense::copy_of(basis);
  remove(within_cells);
  const Dense weights = whitener(symmetric_products(context, within_cells, within_cells));
  if (weights.rows > 0) orthonormal_ = multiply(context, weights, within_cells);
}

void Trend::remove(Block columns) const {
  const Index n = columns.columns;
  standardise(context_, columns);
  for_each_item(context_, columns.rows, n, [&](Index c) {
    std::vector<double> means(cells_.count());
    for (Index i = 0; i < n; ++i) means[cells_.codes[i]] += columns[c][i];
    for (Index cell = 0; cell < cells_.count(); ++cell) means[cell] /= cells_.sizes[cell];
    for (Index i = 0; i < n; ++i) columns[c][i] -= means[cells_.codes[i]];
  });
  if (orthonormal_.rows > 0) {
    const Dense weights = row_products(context_, columns, orthonormal_);
    add(multiply(context_, weights, orthonormal_), -1, columns);
  }
  for (Index c = 0; c < columns.rows; ++c) {
    if (dot(columns[c], columns[c], n) < kLeastShareLeft * n) std::fill_n(columns[c], n, 0.0);
  }
}

}  // namespace ib::mi::automatic
