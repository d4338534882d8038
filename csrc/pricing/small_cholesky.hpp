// The inverse Cholesky factor of a small matrix, by Gaussian elimination on a block of threads (see
// network_pass.hpp). It solves NeuralIPCA's regression for a month's factors, inside the pass.
#pragma once

#include "common/types.hpp"

namespace ib::network {

// `a` is n by 2n, with a positive definite G on its left whose eigenvalues are at least `floor`.
// Its right half becomes the lower triangular U with U G U' = I, so that G^-1 = U' U.
template <class Block>
IB_SHARED IB_INLINE void inverse_cholesky(const Block& block, Matrix<double> a, int n,
                                          double floor) {
  for (int i = block.group(); i < n; i += block.groups()) {
    for (int c = block.lane(); c < n; c += Block::kLanes) a[i][n + c] = i == c;
  }
  block.sync();
  for (int j = 0; j + 1 < n; ++j) {
    const double inverse = 1 / greater(a[j][j], floor);
    for (int i = j + 1 + block.group(); i < n; i += block.groups()) {
      const double ratio = a[i][j] * inverse;
      for (int c = j + 1 + block.lane(); c <= n + j; c += Block::kLanes) a[i][c] -= ratio * a[j][c];
    }
    block.sync();
  }
  for (int i = block.group(); i < n; i += block.groups()) {
    const double scale = 1 / __builtin_sqrt(greater(a[i][i], floor));
    for (int c = block.lane(); c <= i; c += Block::kLanes) a[i][n + c] *= scale;
  }
  block.sync();
}

// x = G^-1 x, from the result of inverse_cholesky. `between` has room for n values.
template <class Block>
IB_SHARED IB_INLINE void cholesky_solve(const Block& block, Matrix<double> a, int n, double* x,
                                        double* between) {
  for (int i = block.rank(); i < n; i += block.size()) {
    double sum = 0;
    for (int c = 0; c <= i; ++c) sum += a[i][n + c] * x[c];
    between[i] = sum;
  }
  block.sync();
  for (int c = block.rank(); c < n; c += block.size()) {
    double sum = 0;
    for (int i = c; i < n; ++i) sum += a[i][n + c] * between[i];
    x[c] = sum;
  }
  block.sync();
}

}  // namespace ib::network
