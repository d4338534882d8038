// Dense products and Cholesky solutions of any shape, on one thread, for the "auto" estimator.
#include "common/simd/cholesky.hpp"
#include "information/cpu/auto/kernels.hpp"

namespace ib::IB_ISA {
namespace {

constexpr int kStep = kLanes<double>;

// Adds the dot products of up to kRows rows of a with up to kColumns rows of b.
template <int kRows, int kColumns>
IB_INLINE void add_dots(Matrix<const double> a, Matrix<const double> b, Matrix<double> c,
                        Index rows, Index columns, Index depth) {
  // A tile at the edge repeats its last row.
  const double *left[kRows], *right[kColumns];
  for (Index i = 0; i < kRows; ++i) left[i] = a[lesser(i, rows - 1)];
  for (Index j = 0; j < kColumns; ++j) right[j] = b[lesser(j, columns - 1)];
  Vector<double> sums[kRows][kColumns] = {};
  Index k = 0;
  for (; k + kStep <= depth; k += kStep) {
    Vector<double> held[kColumns];
    for (int j = 0; j < kColumns; ++j) held[j] = load(right[j] + k);
    for (int i = 0; i < kRows; ++i) {
      const Vector<double> value = load(left[i] + k);
      for (int j = 0; j < kColumns; ++j) sums[i][j] += value * held[j];
    }
  }
  double totals[kRows][kColumns];
#pragma GCC unroll 4
  for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 4
    for (int j = 0; j < kColumns; ++j) totals[i][j] = sum_lanes(sums[i][j]);
  }
  for (Index i = 0; i < lesser<Index>(kRows, rows); ++i) {
    for (Index j = 0; j < lesser<Index>(kColumns, columns); ++j) {
      for (Index rest = k; rest < depth; ++rest) totals[i][j] += a[i][rest] * b[j][rest];
      c[i][j] += totals[i][j];
    }
  }
}

void fill_gram(const CholeskySystem& system, Matrix<const double> gram, Index size, double ridge) {
  system.clear();
  for (int i = 0; i < size; ++i) {
    for (int j = i; j < size; ++j) system[i][j] = gram[i][j];
    system[i][i] += ridge;
  }
}

}  // namespace

void add_row_products(Matrix<const double> a, Matrix<const double> b, Matrix<double> c, Index rows,
                      Index columns, Index depth, bool upper) {
  constexpr int kRows = 4, kColumns = 3;
  constexpr Index kDepth = 384;  // a tile's seven rows then stay in the first cache
  for (Index k = 0; k < depth; k += kDepth) {
    for (Index i = 0; i < rows; i += kRows) {
      for (Index j = upper ? i : 0; j < columns; j += kColumns) {
        add_dots<kRows, kColumns>(a.from(i, k), b.from(j, k), c.from(i, j), rows - i, columns - j,
                                  lesser(kDepth, depth - k));
      }
    }
  }
}

void multiply_dense(Matrix<const double> a, Matrix<const double> b, Matrix<double> c, Index rows,
                    Index depth, Index columns) {
  constexpr Index kDepth = 128;
  const Index whole = columns / kStep * kStep;
  for (Index k = 0; k < depth; k += kDepth) {
    multiply(a.from(0, k), b.from(k), c, int(rows), int(lesser(kDepth, depth - k)), int(whole),
             /*accumulate=*/k > 0);
  }
  for (Index j = whole; j < columns; ++j) {
    for (Index i = 0; i < rows; ++i) {
      double sum = 0;
      for (Index k = 0; k < depth; ++k) sum += a[i][k] * b[k][j];
      c[i][j] = sum;
    }
  }
}

void standardise_values(double* values, Index n) {
  // Measured from the first value, equal values are exactly zero.
  const double origin = values[0];
  double sum = 0, squares = 0;
#pragma omp simd reduction(+ : sum) simdlen(16)
  for (Index i = 0; i < n; ++i) sum += values[i] - origin;
  const double mean = sum / n;
#pragma omp simd reduction(+ : squares) simdlen(16)
  for (Index i = 0; i < n; ++i) {
    values[i] = (values[i] - origin) - mean;
    squares += values[i] * values[i];
  }
  const double scale = squares > 0 ? __builtin_sqrt(double(n)) / __builtin_sqrt(squares) : 0;
  for (Index i = 0; i < n; ++i) values[i] *= scale;
}

void invert_cholesky(Matrix<const double> gram, Index size, double ridge, Matrix<double> inverse) {
  const CholeskySystem system{int(size), int(size)};
  fill_gram(system, gram, size, ridge);
  for (int i = 0; i < size; ++i) system[i][size + i] = 1;
  system.eliminate(ridge);
  for (int i = 0; i < size; ++i) {
    for (int j = 0; j < size; ++j) inverse[i][j] = system[i][size + j];
  }
}

void solve_ridge(Matrix<const double> gram, Index size, double ridge, Matrix<const double> right,
                 Index count, Matrix<double> weights) {
  const CholeskySystem system{int(size), int(count)};
  fill_gram(system, gram, size, ridge);
  for (int i = 0; i < size; ++i) {
    for (Index j = 0; j < count; ++j) system[i][size + j] = right[j][i];
  }
  system.eliminate(ridge);
  for (int j = 0; j < count; ++j) system.substitute(j, weights[j]);
}

}  // namespace ib::IB_ISA
