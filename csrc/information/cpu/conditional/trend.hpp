// Takes out of some columns what z predicts of them, by least squares. Subtracting a function of z
// leaves the information given z as it is, and the residuals are much easier to estimate it from.
//
// The smooth trend is a regression on splines and products of z's columns. The local trend also has
// a mean for each cell of a few neighbours in z, which catches curves that the splines miss.
#pragma once

#include "information/cpu/auto/sample.hpp"

namespace ib::mi::automatic {

// A partition of the rows.
struct Cells {
  std::vector<Row> of_row, sizes;

  Index count() const { return Index(sizes.size()); }
};

// Cells of near neighbours in z. Rows with equal z share a cell, and a class is a cell.
Cells neighbour_cells(const Sample& sample, const Side& z);
// A cell for each class if z is labels, and else one for all the rows.
Cells class_cells(const Side& z);

// The functions of z for a smooth trend, in as many as the rows can bear. Labels have none.
Dense smooth_basis(const Sample& sample, const Side& z);

// Fewer functions, for slow series: z's normal scores and, if they are few, their squares. Each
// function of a slow z explains much of any slow series by chance, so the residuals from many would
// be less slow than the truth, and their shifts would give too narrow a null.
Dense quadratic_basis(const Sample& sample, const Side& z);

// A regression on some basis functions and on a constant for each cell.
class Trend {
 public:
  Trend(Context& context, Block basis, Cells cells);

  // Replaces each row of `columns` by its residuals, which are zeros if only rounding is left.
  void remove(Block columns) const;
  // The degrees of freedom that it takes, beyond one for the mean.
  Index n_fitted() const { return cells_.count() - 1 + orthonormal_.rows; }

 private:
  Context& context_;
  Cells cells_;
  Dense orthonormal_;
};

// The rows of `top`, and below them those of `bottom`.
Dense stacked(Block top, Block bottom);

}  // namespace ib::mi::automatic
