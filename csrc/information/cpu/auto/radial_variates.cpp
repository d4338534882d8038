// The radial candidate: KSG between held-out canonical variates whose weights vary smoothly with a
// row's distance from its side's centre. It finds linear relations that turn or change with that
// distance, as they do between two sides that were each scaled or rotated by their own norm.
#include <cmath>

#include "information/cpu/auto/candidates.hpp"

namespace ib::mi::automatic {
namespace {

// The features times each of kRadialKnots bumps in the normal score of their length.
View radial_view(Sample& sample, Block features) {
  const OrderedColumns radius = sample.untied(squared_lengths(features));
  Dense expanded(kRadialKnots * features.rows, features.columns);
  for_each_item(sample.context, kRadialKnots, features.columns, [&](Index knot) {
    std::vector<double> weights;
    for (const float score : radius[0].values) weights.push_back(radial_weight(score, knot));
    for (Index c = 0; c < features.rows; ++c) {
      double* out = expanded[knot * features.rows + c];
      for (Index i = 0; i < features.columns; ++i) out[i] = weights[i] * features[c][i];
    }
  });
  return {sample.context, std::move(expanded)};
}

}  // namespace

void offer_radial_variates(Sample& sample, const Predictor& x, const View& x_view,
                           const View& y_view, Choice& choice) {
  Context& context = sample.context;
  const Index n = sample.n();
  const View from = radial_view(sample, x_view.features), to = radial_view(sample, y_view.features);
  const FoldSums cross = FoldSums::of(context, to.features, from.features);
  Index width = kMostVariates;
  Dense x_variates(width, n), y_variates(width, n);
  for (int fold = 0; fold < kFolds; ++fold) {
    const Canonical fitted(context, from, to, cross, fold);
    const Dense directions = fitted.directions(least_radial_correlation(from.rank(), to.rank(), n));
    width = lesser(width, directions.rows);
    if (width == 0) return;
    const Range rows = fold_rows(n, fold);
    copy(fitted.x_variates(directions.first_rows(width), rows), x_variates.column_range(rows));
    copy(fitted.y_variates(directions.first_rows(width), rows), y_variates.column_range(rows));
  }
  // Each fold has variates of its own, so neighbours are sought within folds.
  OrderedColumns a = sample.untied(x_variates.first_rows(width));
  OrderedColumns b = sample.untied(y_variates.first_rows(width));
  // A weak last pair can cost KSG more than it adds.
  for (; !a.empty() && Index(a.size()) >= width - 1; a.pop_back(), b.pop_back()) {
    offer_neighbours(sample, Candidate::radial_variates, Scales::fine, x, a, b, choice, kFolds);
  }
}

}  // namespace ib::mi::automatic
