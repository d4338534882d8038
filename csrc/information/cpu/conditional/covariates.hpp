// z, the variable that is given, as classes and as numbers; and the cells of its near neighbours.
#pragma once

#include "information/cpu/auto/sample.hpp"

namespace ib::mi::automatic {

// The classes are z's labels, or else the patterns of its columns of two values, if those are few.
// That is how a frame's columns of text arrive. Without either, all the rows are one class.
struct Covariates {
  Labels classes;
  // The other columns, standardised and as normal scores. The first `n_curved` have more than two
  // values, so that a curve of them is more than a line.
  Dense raw, scores;
  Index n_curved = 0;

  Covariates(const Sample& sample, const Side& z);
  Index n() const { return scores.columns; }
  // The columns that z takes in a neighbour search.
  Index search_width() const { return scores.rows + (classes.count() > 1); }
};

// Cells of near neighbours in z, each within one class. Rows with equal z share a cell.
Labels neighbour_cells(Context& context, const Side& z, const Covariates& covariates);

// A row of zeros and ones for each class.
Dense indicators_of(const Labels& labels);
// Each row's class, as one row of numbers.
Dense codes_of(const Labels& labels);

}  // namespace ib::mi::automatic
