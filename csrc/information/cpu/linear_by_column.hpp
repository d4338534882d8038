// The "linear" estimate for each column of a matrix, with many columns to a pass over the rows.
#pragma once

#include "information/cpu/group.hpp"

namespace ib::mi {

// Centred features of y, and their covariance times n.
struct Features {
  Index width;
  Matrix<const double> values, covariance;
};

void score_columns(const Group& group, const Features& features);

}  // namespace ib::mi
