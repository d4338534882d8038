// The linear view of a side: its standardised columns, or their principal components if they are
// many, with their moments in each fold. Ridge read-outs and canonical correlations come from
// these.
#pragma once

#include <array>

#include "information/cpu/auto/dense.hpp"

namespace ib::mi::automatic {

// The rows of a sample are in random order, so a fold is a range of them.
inline Range fold_rows(Index n, int fold) { return piece(n, kFolds, fold); }

// Sums of products within each fold, and over all of them.
struct FoldSums {
  std::array<Dense, kFolds> folds;
  Dense total;

  // The products of the rows of a with those of b.
  static FoldSums of(Context& context, Block a, Block b, bool symmetric = false);
  // Sets `total` from the folds.
  void add_up();
  // The sums over the other folds.
  Dense without(int fold) const;
};

struct View {
  Dense features;  // centred
  FoldSums gram;
  Dense whitener;  // times the features, it gives orthonormal rows
  // The degrees of freedom that a regression has already taken out of the features.
  Index n_fitted = 0;

  View(Context& context, Dense columns);
  Index n() const { return features.columns; }
  Index n_free() const { return n() - n_fitted; }
  Index rank() const { return whitener.rows; }
};

struct Ridge {
  double penalty;  // to add to the diagonal of the features' sums of products
  double error;    // the held-out sum of squares, less that of the targets
};

// The penalty that best predicts held-out targets, given their products with the features.
Ridge best_ridge(Context& context, const View& view, const FoldSums& cross);

// For each row of `targets`, its ridge predictions from the other folds.
Dense held_out_readout(Context& context, const View& view, Block targets);

// The canonical correlations between two views.
class Canonical {
 public:
  Canonical(Context& context, const View& x, const View& y);
  // Fitted outside one fold. `products` are those of y's features with x's.
  Canonical(Context& context, const View& x, const View& y, const FoldSums& products, int fold);

  // The sum of ln(1 − ρ²).
  double log_determinant() const;
  // The same over the `count` largest.
  double log_determinant(Index count) const;
  // The directions in whitened y whose correlation with x exceeds `least`, strongest first.
  Dense directions(double least) const;
  // Either side's standardised variates for those directions, on some rows.
  Dense x_variates(Block directions, Range rows) const;
  Dense y_variates(Block directions, Range rows) const;

 private:
  void whiten(Block products);
  Dense variates(const View& view, Block weights, Range rows) const;

  Context& context_;
  const View &x_, &y_;
  Dense x_whitener_, y_whitener_;
  Dense cross_, squares_;  // C, between whitened y and whitened x, and C C'
};

}  // namespace ib::mi::automatic
