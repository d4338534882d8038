// Moments by fold, cross-validated ridge regression, and canonical correlation analysis.
#include "information/cpu/auto/view.hpp"

#include <cmath>
#include <iterator>

namespace ib::mi::automatic {
namespace {

// Calls body(i) for `count` items, in parallel if each is worth a task.
template <class Body>
void for_each_part(Context& context, Index count, double products_each, const Body& body) {
  constexpr double kLeastProducts = 1 << 20;
  if (products_each < kLeastProducts) {
    for (int i = 0; i < count; ++i) body(i);
  } else {
    runtime::parallel_for(context, count, [&](Index i, int) { body(int(i)); });
  }
}

}  // namespace

FoldSums FoldSums::of(Context& context, Block a, Block b, bool symmetric) {
  const auto products = symmetric ? symmetric_products : row_products;
  FoldSums sums;
  // A large result is cut into tasks of its own, which are more than the folds.
  constexpr Index kLargeResult = 128 * 128;
  const Index size = a.rows * b.rows;
  const double work = size < kLargeResult ? double(size) * a.columns / kFolds : 0;
  for_each_part(context, kFolds, work, [&](int fold) {
    const Range rows = fold_rows(a.columns, fold);
    sums.folds[fold] = products(context, a.column_range(rows), b.column_range(rows));
  });
  sums.add_up();
  return sums;
}

void FoldSums::add_up() {
  total = Dense::zeros(folds[0].rows, folds[0].columns);
  for (const Dense& fold : folds) add(fold, 1, total);
}

Dense FoldSums::without(int fold) const {
  Dense rest = Dense::copy_of(total);
  add(folds[fold], -1, rest);
  return rest;
}

View::View(Context& context, Dense columns) : features(std::move(columns)) {
  standardise(context, features);
  if (const Index most = most_components(n()); features.rows > most) {
    features = principal_components(context, features, most);
  }
  gram = FoldSums::of(context, features, features, /*symmetric=*/true);
  whitener = automatic::whitener(gram.total);
}

Ridge best_ridge(Context& context, const View& view, const FoldSums& cross) {
  constexpr Index kCount = std::size(kPenalties);
  const Index p = view.features.rows;
  double unit = 0, errors[kFolds][kCount] = {};
  for (Index i = 0; i < p; ++i) unit += view.gram.total[i][i] / view.rank();
  for_each_part(context, kFolds, double(p) * p * p, [&](int fold) {
    const Dense gram = view.gram.without(fold), right = cross.without(fold);
    for (Index i = 0; i < kCount; ++i) {
      const Dense weights =
          solve(gram, kPenalties[i] * unit, right.first_rows(kMostPenaltyTargets));
      const Dense fitted = multiply(context, weights, view.gram.folds[fold]);
      for (Index t = 0; t < weights.rows; ++t) {
        errors[fold][i] += dot(weights[t], fitted[t], p);
        errors[fold][i] -= 2 * dot(weights[t], cross.folds[fold][t], p);
      }
    }
  });
  Ridge best{kPenalties[0] * unit, kInfinity};
  for (Index i = 0; i < kCount; ++i) {
    double error = 0;
    for (int fold = 0; fold < kFolds; ++fold) error += errors[fold][i];
    if (error < best.error) best = {kPenalties[i] * unit, error};
  }
  return best;
}

Dense held_out_readout(Context& context, const View& view, Block targets) {
  const FoldSums cross = FoldSums::of(context, targets, view.features);
  const double penalty = best_ridge(context, view, cross).penalty;
  Dense held_out(targets.rows, view.n());
  for (int fold = 0; fold < kFolds; ++fold) {
    const Range rows = fold_rows(view.n(), fold);
    const Dense weights = solve(view.gram.without(fold), penalty, cross.without(fold));
    multiply(context, weights, view.features.column_range(rows), held_out.column_range(rows));
  }
  return held_out;
}

Canonical::Canonical(Context& context, const View& x, const View& y)
    : context_(context),
      x_(x),
      y_(y),
      x_whitener_(Dense::copy_of(x.whitener)),
      y_whitener_(Dense::copy_of(y.whitener)) {
  whiten(row_products(context, y.features, x.features));
}

Canonical::Canonical(Context& context, const View& x, const View& y, const FoldSums& products,
                     int fold)
    : context_(context),
      x_(x),
      y_(y),
      x_whitener_(whitener(x.gram.without(fold))),
      y_whitener_(whitener(y.gram.without(fold))) {
  whiten(products.without(fold));
}

void Canonical::whiten(Block products) {
  cross_ = row_products(context_, multiply(context_, y_whitener_, products), x_whitener_);
  squares_ = symmetric_products(context_, cross_, cross_);
}

double Canonical::log_determinant() const {
  Dense rest = Dense::zeros(squares_.rows, squares_.rows);
  for (Index i = 0; i < rest.rows; ++i) rest[i][i] = 1;
  add(squares_, -1, rest);
  return automatic::log_determinant(rest);
}

double Canonical::log_determinant(Index count) const {
  const std::vector<double> squares = leading_eigenpairs(context_, squares_).values;
  double sum = 0;
  for (Index i = 0; i < count; ++i) sum += std::log(greater(1 - squares[i], kLeastUnexplained));
  return sum;
}

Dense Canonical::directions(double least) const {
  Eigenpairs found = leading_eigenpairs(context_, squares_);
  found.vectors.rows = std::count_if(found.values.begin(), found.values.end(),
                                     [&](double square) { return square > least * least; });
  return std::move(found.vectors);
}

Dense Canonical::variates(const View& view, Block weights, Range rows) const {
  Dense out = multiply(context_, weights, view.features.column_range(rows));
  standardise(context_, out);
  return out;
}

Dense Canonical::x_variates(Block directions, Range rows) const {
  return variates(x_, multiply(context_, multiply(context_, directions, cross_), x_whitener_),
                  rows);
}

Dense Canonical::y_variates(Block directions, Range rows) const {
  return variates(y_, multiply(context_, directions, y_whitener_), rows);
}

}  // namespace ib::mi::automatic
