// The inverse Cholesky factor of a small matrix, by a team of threads (see network_pass.hpp).
#pragma once

#include "common/types.hpp"

namespace ib::network {

// `a` is n by 2n, with a positive definite G on its left whose eigenvalues are at least `floor`.
// Its right half becomes the lower triangular U with U G U' = I, so that G^-1 = U' U.
template <class Team>
IB_SHARED IB_INLINE void whiten(const Team& team, Matrix<double> a, int n, double floor) {
  for (int i = team.group(); i < n; i += team.groups()) {
    for (int c = team.lane(); c < n; c += Team::kLanes) a[i][n + c] = i == c;
  }
  team.sync();
  for (int j = 0; j + 1 < n; ++j) {
    const double inverse = 1 / greater(a[j][j], floor);
    for (int i = j + 1 + team.group(); i < n; i += team.groups()) {
      const double ratio = a[i][j] * inverse;
      for (int c = j + 1 + team.lane(); c <= n + j; c += Team::kLanes) a[i][c] -= ratio * a[j][c];
    }
    team.sync();
  }
  for (int i = team.group(); i < n; i += team.groups()) {
    const double scale = 1 / __builtin_sqrt(greater(a[i][i], floor));
    for (int c = team.lane(); c <= i; c += Team::kLanes) a[i][n + c] *= scale;
  }
  team.sync();
}

// x = G^-1 x, from the result of `whiten`. `between` has room for n values.
template <class Team>
IB_SHARED IB_INLINE void solve_whitened(const Team& team, Matrix<double> a, int n, double* x,
                                        double* between) {
  for (int i = team.rank(); i < n; i += team.size()) {
    double sum = 0;
    for (int c = 0; c <= i; ++c) sum += a[i][n + c] * x[c];
    between[i] = sum;
  }
  team.sync();
  for (int c = team.rank(); c < n; c += team.size()) {
    double sum = 0;
    for (int i = c; i < n; ++i) sum += a[i][n + c] * between[i];
    x[c] = sum;
  }
  team.sync();
}

}  // namespace ib::network
