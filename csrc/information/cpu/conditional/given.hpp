// The regressions on z of one layer's sample, and x, y and z as they enter the candidates.
#pragma once

#include "information/cpu/conditional/covariates.hpp"
#include "information/cpu/conditional/trend.hpp"

namespace ib::mi::automatic {

// Labels with more classes than this get no indicator columns.
constexpr Index kMostIndicators = 256;

// The columns that x or y takes in a neighbour search, and in a regression.
inline Index search_width(const Variable& side) { return side.labels ? 1 : side.width(); }
inline Index linear_width(const Variable& side) {
  return side.labels ? side.n_distinct() : side.width();
}

// Such a side keeps its trend in a search, since subtracting it would blur its values.
inline bool has_few_values(const Variable& side) {
  constexpr Index kFewValues = 16;
  return side.labels || side.n_distinct() <= kFewValues;
}

struct Given {
  const Side side;
  const Covariates covariates;
  const Dense basis;
  // The smooth trend has the basis and a mean for each class of z. The local trend has a mean for
  // each cell of a few neighbours in z instead, which catches curves that the basis misses.
  const Trend smooth, local;

  Given(const Sample& sample, const Variable& z);

  // z's columns for a search.
  OrderedColumns search_points(Sample& sample) const;
};

// What the smooth trend leaves of a side's normal scores, and of its columns as they are.
struct Residuals {
  Dense scores, raw;
  Index n_zero = 0;  // the columns that are functions of z
  // The columns that are a trend plus so little noise that their ranks mostly tell the gaps between
  // z's values, as the other side's would too. Their raw residuals stand in for the scores'.
  std::vector<Index> only_raw;

  Residuals(const Sample& sample, const Given& z, const Side& side);
  bool are_zero() const { return n_zero == raw.rows; }
};

// The columns of x or y for a search: the normal scores of their residuals. `residuals` may be null
// if the side has few values.
OrderedColumns search_points_of(Sample& sample, const Given& z, const Side& side,
                                const Residuals* residuals);

}  // namespace ib::mi::automatic
