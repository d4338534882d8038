// Cuts products into tasks by their shape, and builds whitening, principal components (by subspace
// iteration) and small eigenproblems (by Jacobi's method) on them.
#include "information/cpu/auto/dense.hpp"

#include <cmath>
#include <numeric>

namespace ib::mi::automatic {
namespace {

Dense products(Context& context, Block a, Block b, bool symmetric) {
  constexpr Index kSide = 48;  // of a task's part of the result
  Dense out = Dense::zeros(a.rows, b.rows);
  const Index across = ceil_div(b.rows, kSide);
  runtime::parallel_for(context, ceil_div(a.rows, kSide) * across, [&](Index task, int) {
    const Index i = task / across * kSide, j = task % across * kSide;
    if (symmetric && j < i) return;
    IB_DISPATCH(add_row_products)
    (a.row_range({i, a.rows}), b.row_range({j, b.rows}), out.entries.from(i, j),
     lesser(kSide, a.rows - i), lesser(kSide, b.rows - j), a.columns, symmetric && i == j);
  });
  for (Index i = 0; symmetric && i < a.rows; ++i) {
    for (Index j = 0; j < i; ++j) out[i][j] = out[j][i];
  }
  return out;
}

Dense inverse_cholesky(Block gram) {
  Dense inverse(gram.rows, gram.rows);
  IB_DISPATCH(invert_cholesky)(gram, gram.rows, kRoundingRidge, inverse.entries);
  return inverse;
}

Dense orthonormal_rows(Context& context, Block a) {
  return multiply(context, whitener(symmetric_products(context, a, a)), a);
}

// Fixed random combinations of the rows, to start a subspace iteration. Each row joins a few.
Dense sketch(Block a, Index count) {
  Dense out = Dense::zeros(count, a.columns);
  for (Index row = 0; row < a.rows; ++row) {
    for (Index use = 0; use < kSketchUses; ++use) {
      const Index to = sketch_target(row, use, count);
      add(a.row_range({row, row + 1}), sketch_weight(row, use), out.row_range({to, to + 1}));
    }
  }
  return out;
}

void rotate(double& a, double& b, double cosine, double sine) {
  const double turned = cosine * a - sine * b;
  b = sine * a + cosine * b;
  a = turned;
}

// Makes a small symmetric matrix diagonal, and returns its eigenvectors as rows.
Dense diagonalise(Block a) {
  constexpr int kMostSweeps = 30;
  constexpr double kTolerance = 1e-12;
  Dense vectors = Dense::zeros(a.rows, a.rows);
  for (Index i = 0; i < a.rows; ++i) vectors[i][i] = 1;
  bool rotated = true;
  for (int sweep = 0; rotated && sweep < kMostSweeps; ++sweep) {
    rotated = false;
    for (Index i = 0; i < a.rows; ++i) {
      for (Index j = i + 1; j < a.rows; ++j) {
        if (std::fabs(a[i][j]) <= kTolerance * std::fabs(a[i][i] + a[j][j])) continue;
        rotated = true;
        const double angle = 0.5 * std::atan(2 * a[i][j] / (a[j][j] - a[i][i]));
        const double cosine = std::cos(angle), sine = std::sin(angle);
        for (Index k = 0; k < a.rows; ++k) rotate(a[k][i], a[k][j], cosine, sine);
        for (Index k = 0; k < a.rows; ++k) rotate(a[i][k], a[j][k], cosine, sine);
        for (Index k = 0; k < a.rows; ++k) rotate(vectors[i][k], vectors[j][k], cosine, sine);
      }
    }
  }
  return vectors;
}

}  // namespace

Dense::Dense(Index n_rows, Index n_columns) {
  // An odd number of cache lines spreads a column over the cache's sets.
  constexpr Index kLine = 8;
  const Index stride = (ceil_div(n_columns, kLine) | 1) * kLine;
  memory_.reset(runtime::allocate(std::size_t(n_rows * stride) * sizeof(double)));
  entries = {static_cast<double*>(memory_.get()), stride};
  rows = n_rows;
  columns = n_columns;
  for (Index i = 0; i < rows; ++i) std::fill(entries[i] + columns, entries[i] + stride, 0.0);
}

Dense Dense::zeros(Index rows, Index columns) {
  Dense out(rows, columns);
  std::fill_n(out[0], rows * out.entries.stride, 0.0);
  return out;
}

Dense Dense::copy_of(Block source) {
  Dense out(source.rows, source.columns);
  copy(source, out);
  return out;
}

double dot(const double* a, const double* b, Index n) {
  double sum = 0;
#pragma omp simd reduction(+ : sum) simdlen(8)
  for (Index i = 0; i < n; ++i) sum += a[i] * b[i];
  return sum;
}

void copy(Block from, Block to) {
  for (Index i = 0; i < from.rows; ++i) std::copy_n(from[i], from.columns, to[i]);
}

void add(Block from, double factor, Block to) {
  for (Index i = 0; i < from.rows; ++i) {
    for (Index j = 0; j < from.columns; ++j) to[i][j] += factor * from[i][j];
  }
}

Dense transposed(Block a) {
  Dense out(a.columns, a.rows);
  for (Index i = 0; i < a.rows; ++i) {
    for (Index j = 0; j < a.columns; ++j) out[j][i] = a[i][j];
  }
  return out;
}

Dense stacked(Block top, Block bottom) {
  Dense out(top.rows + bottom.rows, top.columns);
  copy(top, out);
  copy(bottom, out.row_range({top.rows, out.rows}));
  return out;
}

Dense chosen_rows(Block a, const std::vector<Index>& rows) {
  Dense out(Index(rows.size()), a.columns);
  for (Index i = 0; i < out.rows; ++i) std::copy_n(a[rows[i]], a.columns, out[i]);
  return out;
}

Dense squared_lengths(Block a) {
  Dense sums = Dense::zeros(1, a.columns);
  for (Index i = 0; i < a.rows; ++i) {
    for (Index j = 0; j < a.columns; ++j) sums[0][j] += a[i][j] * a[i][j];
  }
  return sums;
}

void standardise(Context& context, Block a) {
  for_each_item(context, a.rows, a.columns, [&](Index i) {
    IB_DISPATCH(standardise_values)(a[i], a.columns);
  });
}

void multiply(Context& context, Block a, Block b, Block out) {
  constexpr Index kTaskColumns = 256, kTaskRows = 192;
  const Index across = ceil_div(b.columns, kTaskColumns);
  runtime::parallel_for(context, ceil_div(a.rows, kTaskRows) * across, [&](Index task, int) {
    const Index i = task / across * kTaskRows, j = task % across * kTaskColumns;
    IB_DISPATCH(multiply_dense)
    (a.row_range({i, a.rows}), b.column_range({j, b.columns}), out.entries.from(i, j),
     lesser(kTaskRows, a.rows - i), a.columns, lesser(kTaskColumns, b.columns - j));
  });
}

Dense multiply(Context& context, Block a, Block b) {
  Dense out(a.rows, b.columns);
  multiply(context, a, b, out);
  return out;
}

Dense row_products(Context& context, Block a, Block b) { return products(context, a, b, false); }

Dense symmetric_products(Context& context, Block a, Block b) {
  return products(context, a, b, true);
}

Dense whitener(Block gram) {
  const Index size = gram.rows;
  std::vector<double> scales(size);
  for (Index i = 0; i < size; ++i) scales[i] = gram[i][i] > 0 ? 1 / std::sqrt(gram[i][i]) : 0;
  Dense correlations(size, size);
  for (Index i = 0; i < size; ++i) {
    for (Index j = 0; j < size; ++j) correlations[i][j] = gram[i][j] * scales[i] * scales[j];
  }
  Dense out = inverse_cholesky(correlations);
  Index kept = 0;
  for (Index i = 0; i < size; ++i) {
    if (out[i][i] * out[i][i] * kLeastPivot > 1) continue;
    for (Index j = 0; j < size; ++j) out[kept][j] = out[i][j] * scales[j];
    ++kept;
  }
  out.rows = kept;
  return out;
}

double log_determinant(Block gram) {
  const Dense inverse = inverse_cholesky(gram);
  double sum = 0;
  for (Index i = 0; i < gram.rows; ++i) sum -= 2 * std::log(inverse[i][i]);
  return sum;
}

Dense solve(Block gram, double ridge, Block right) {
  Dense weights(right.rows, right.columns);
  IB_DISPATCH(solve_ridge)(gram, gram.rows, ridge, right, right.rows, weights.entries);
  return weights;
}

Dense principal_components(Context& context, Block a, Index count) {
  Dense components = sketch(a, count);
  for (int i = 0; i < kSubspaceIterations; ++i) {
    const Dense loadings = row_products(context, orthonormal_rows(context, components), a);
    components = multiply(context, orthonormal_rows(context, loadings), a);
  }
  return components;
}

Eigenpairs leading_eigenpairs(Context& context, Block matrix) {
  constexpr Index kMost = 16;
  constexpr int kIterations = 12;
  Dense basis = Dense::zeros(lesser(matrix.rows, kMost), matrix.rows);
  for (Index i = 0; i < basis.rows; ++i) basis[i][i] = 1;
  if (matrix.rows > kMost) {
    basis = sketch(matrix, kMost);
    for (int i = 0; i < kIterations; ++i) {
      basis = orthonormal_rows(context, multiply(context, basis, matrix));
    }
  }
  const Dense small = symmetric_products(context, multiply(context, basis, matrix), basis);
  const Dense vectors = multiply(context, diagonalise(small), basis);
  std::vector<Index> order(small.rows);
  std::iota(order.begin(), order.end(), Index(0));
  std::stable_sort(order.begin(), order.end(),
                   [&](Index a, Index b) { return small[a][a] > small[b][b]; });
  Eigenpairs found{{}, Dense(small.rows, matrix.rows)};
  for (const Index i : order) {
    std::copy_n(vectors[i], matrix.rows, found.vectors[Index(found.values.size())]);
    found.values.push_back(small[i][i]);
  }
  return found;
}

}  // namespace ib::mi::automatic
