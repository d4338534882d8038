// Solves positive definite systems by Cholesky's method, on one thread. It works in blocks, so that
// large systems run at the speed of a matrix product.
#pragma once

#include "common/cpu/buffer.hpp"
#include "common/simd/math.hpp"
#include "common/simd/product.hpp"

namespace ib::IB_ISA {

// The n rows of [G | B], of which G's upper triangle counts. With G = R'R, `eliminate` turns B into
// R'^-1 B, from which `substitute` finds G^-1 B.
class CholeskySystem {
 public:
  CholeskySystem(int n, int n_right)
      : n_(n),
        width_(int(round_up(n + n_right, kLanes<double>))),
        memory_(Index(n) * (width_ + kTileRows)),
        rows_{memory_.data(), width_} {}

  double* operator[](int i) const { return rows_[i]; }
  Matrix<double> rows() const { return rows_; }

  void clear() const {
    for (Index i = 0; i < Index(n_) * width_; ++i) memory_[i] = 0;
  }

  // G's eigenvalues are at least `floor`. Leaves R in its place, with reciprocals on the diagonal.
  void eliminate(double floor) const {
    constexpr int kStep = kLanes<double>;
    const Matrix<double> a = rows_, above{a[n_], n_};
    for (int top = 0; top < n_; top += kTileRows) {
      const int end = lesser(top + kTileRows, n_), left = top / kStep * kStep;
      if (top) {
        for (int k = 0; k < top; ++k) {
          for (int i = top; i < end; ++i) above[i - top][k] = -a[k][i];
        }
        multiply({above.data, n_}, {a[0] + left, width_}, a.from(top, left), end - top, top,
                 width_ - left, /*accumulate=*/true);
      }
      for (int j = top; j < end; ++j) {
        const double inverse = 1 / greater(a[j][j], floor), scale = __builtin_sqrt(inverse);
        for (int i = j + 1; i < end; ++i) {
          const double ratio = a[j][i] * inverse;
          for (int c = left; c < width_; c += kStep) {
            store(a[i] + c, load(a[i] + c) - ratio * load(a[j] + c));
          }
        }
        for (int c = left; c < width_; c += kStep) store(a[j] + c, load(a[j] + c) * scale);
        a[j][j] = scale;
      }
    }
  }

  // Solves for one column of B by back substitution, into x.
  void substitute(int column, double* x) const {
    for (int i = n_ - 1; i >= 0; --i) {
      const double* row = rows_[i];
      double sum = row[n_ + column];
      for (int c = n_ - 1; c > i; --c) sum -= row[c] * x[c];
      x[i] = sum * row[i];
    }
  }

 private:
  const int n_, width_;
  const runtime::Buffer<double> memory_;
  const Matrix<double> rows_;
};

}  // namespace ib::IB_ISA
