// Fits the basis to x and y, and forms their residuals and the points of the neighbour searches.
#include "information/cpu/conditional/given.hpp"

#include <cmath>

#include "information/cpu/conditional/basis.hpp"

namespace ib::mi::automatic {
namespace {

// Labels as columns for a regression.
Dense label_columns(const Side& side) {
  const Labels labels(side);
  return labels.count() > kMostIndicators ? codes_of(labels) : indicators_of(labels);
}

// The few columns that stand for a side while the basis is chosen.
Dense targets_of(const Sample& sample, const Side& side) {
  constexpr Index kMostColumns = 3;
  const bool labels = side.variable.labels;
  Dense columns = labels ? label_columns(side) : sample.normal_scores(side);
  if (columns.rows > kMostColumns) {
    standardise(sample.context, columns);
    return principal_components(sample.context, columns, kMostColumns);
  }
  return labels ? std::move(columns) : stacked(columns, sample.raw(side));
}

// Those of both sides, the narrower first.
Dense targets_of(const Sample& sample) {
  const Dense x = targets_of(sample, sample.x), y = targets_of(sample, sample.y);
  const bool x_first = linear_width(sample.x.variable) <= linear_width(sample.y.variable);
  return x_first ? stacked(x, y) : stacked(y, x);
}

// Whether one row of residuals is mostly a curve of z, and not noise: the cells of neighbours then
// explain far more of it than their number would by chance.
bool are_misfit(const Given& z, Block residuals) {
  constexpr double kMostOfNoise = 0.6;
  const Index n = residuals.columns;
  const Dense left = z.local.residuals_of(residuals);
  const double of_noise = double(n - z.local.n_fitted()) / double(n - z.smooth.n_fitted());
  return dot(left[0], left[0], n) / n < kMostOfNoise * of_noise;
}

}  // namespace

Given::Given(const Sample& sample, const Variable& z)
    : side{z, sample.x.rows},
      covariates(sample, side),
      basis(basis_for(sample, covariates, targets_of(sample))),
      smooth(sample.context, basis, covariates.classes),
      local(sample.context, basis, neighbour_cells(sample.context, side, covariates)) {}

// Breaking ties in full would make neighbours of rows on either side of a step in z, so tied rows
// stay close together, and classes far apart.
OrderedColumns Given::search_points(Sample& sample) const {
  constexpr double kTieSpread = 0.02;  // in normal scores
  const Dense centres = Dense::zeros(covariates.search_width(), sample.n());
  add(covariates.scores, 1 - kTieSpread, centres);
  if (covariates.classes.count() > 1) {
    const Block last = centres.row_range({covariates.scores.rows, centres.rows});
    add(codes_of(covariates.classes), kClassDistance, last);
  }
  OrderedColumns points = sample.untied(centres);
  for (Index c = 0; c < centres.rows; ++c) {
    std::vector<float>& values = points[c].values;
    for (Index i = 0; i < centres.columns; ++i) {
      values[i] = float(centres[c][i] + kTieSpread * values[i]);
    }
  }
  return points;
}

Residuals::Residuals(const Sample& sample, const Given& z, const Side& side)
    : scores(side.variable.labels ? label_columns(side) : sample.normal_scores(side)),
      raw(side.variable.labels ? label_columns(side) : sample.raw(side)) {
  constexpr double kLittleNoise = 0.01;  // as a share of the variance
  z.smooth.remove(scores);
  z.smooth.remove(raw);
  const Index n = sample.n();
  for (Index c = 0; c < raw.rows; ++c) {
    const double of_scores = dot(scores[c], scores[c], n) / n, of_raw = dot(raw[c], raw[c], n) / n;
    const bool little_noise = of_scores < kLittleNoise;
    const Block plainer = (of_raw < of_scores ? raw : scores).row_range({c, c + 1});
    if (of_scores == 0 || of_raw == 0 || (little_noise && are_misfit(z, plainer))) {
      // If either form of a column is a function of z, what is left of the other is only misfit.
      std::fill_n(scores[c], n, 0.0);
      std::fill_n(raw[c], n, 0.0);
      ++n_zero;
    } else if (little_noise && of_raw < of_scores) {
      std::copy_n(raw[c], n, scores[c]);
      only_raw.push_back(c);
    }
  }
}

OrderedColumns search_points_of(Sample& sample, const Given& z, const Side& side,
                                const Residuals* residuals) {
  // Ties are broken first, or the tied rows' residuals would be a function of z.
  OrderedColumns scores =
      side.variable.labels ? sample.untied(codes_of(Labels(side))) : sample.untied(side);
  if (has_few_values(side.variable)) return scores;
  const Index n = sample.n();
  const Dense points = values_of(scores);
  for (const Index c : residuals->only_raw) std::copy_n(residuals->raw[c], n, points[c]);
  z.smooth.remove(points);

  // The residuals from the local trend are noisier, so they are taken only where that trend
  // explains more than chance would.
  const Dense left = z.local.residuals_of(points);  // of a unit variance
  const double extra = double(greater(z.local.n_fitted() - z.smooth.n_fitted(), Index(0)));
  const double by_chance = (extra + kGate * std::sqrt(2 * extra)) / (n - z.smooth.n_fitted());
  for (Index c = 0; c < left.rows; ++c) {
    if (1 - dot(left[c], left[c], n) / n > by_chance) std::copy_n(left[c], n, points[c]);
  }
  return sample.untied(points);
}

}  // namespace ib::mi::automatic
