// Takes out of some columns what z predicts of them, by least squares. Subtracting a function of z
// leaves the information given z as it is, and the residuals are much easier to estimate it from.
#pragma once

#include "information/cpu/auto/sample.hpp"

namespace ib::mi::automatic {

// A regression on some basis functions and on a constant for each cell of rows.
class Trend {
 public:
  Trend(Context& context, Block basis, Labels cells);

  // Standardises each row of `columns` and replaces it by its residuals, which are zeros if only
  // rounding is left.
  void remove(Block columns) const;
  Dense residuals_of(Block columns) const {
    Dense out = Dense::copy_of(columns);
    remove(out);
    return out;
  }
  // The degrees of freedom that it takes, beyond one for the mean.
  Index n_fitted() const { return cells_.count() - 1 + orthonormal_.rows; }

 private:
  Context& context_;
  Labels cells_;
  Dense orthonormal_;
};

}  // namespace ib::mi::automatic
