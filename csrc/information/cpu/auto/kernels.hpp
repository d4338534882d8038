// The vectorised loops of the "auto" estimator: dense linear algebra, neighbour searches among
// points in few columns, and the passes over class scores.
#pragma once

#include "common/cpu/dispatch.hpp"
#include "common/cpu/thread_pool.hpp"
#include "information/auto.hpp"

namespace ib {

namespace mi::automatic {

// The number of a row within its group.
using Row = std::uint32_t;

// A point and its neighbours at KSG's largest k.
constexpr int kMostNearest = kNeighbours[kScales - 1] + 1;

// n points. For each column there is every point's value, and the points in rising order of it.
struct Points {
  Index n, width;
  const float* values[kMostAllColumns];
  const Row* orders[kMostAllColumns];
};

// Sums over rows of the log-sum-exp of tempered scores, and of its two derivatives in temperature.
struct SoftmaxSums {
  double value = 0, slope = 0, curvature = 0;
};

}  // namespace mi::automatic

// c += a b', where a has `rows` rows and b has `columns` rows, all of length `depth`. If `upper`,
// entries below the diagonal may be left out.
IB_PER_ISA(void add_row_products(Matrix<const double> a, Matrix<const double> b, Matrix<double> c,
                                 Index rows, Index columns, Index depth, bool upper));

// c = a b, where a is rows by depth and b is depth by columns.
IB_PER_ISA(void multiply_dense(Matrix<const double> a, Matrix<const double> b, Matrix<double> c,
                               Index rows, Index depth, Index columns));

// Gives n values mean 0 and variance 1, or makes them zeros if they are all alike.
IB_PER_ISA(void standardise_values(double* values, Index n));

// With gram + ridge · 1 = L L', writes the inverse of L.
IB_PER_ISA(void invert_cholesky(Matrix<const double> gram, Index size, double ridge,
                                Matrix<double> inverse));

// Solves (gram + ridge · 1) w = b for each of the `count` rows b of `right`.
IB_PER_ISA(void solve_ridge(Matrix<const double> gram, Index size, double ridge,
                            Matrix<const double> right, Index count, Matrix<double> weights));

// radii[scale][i] is the distance, in the maximum norm, from point i to its kNeighbours[scale]-th
// neighbour, or to its farthest if it has fewer.
IB_PER_ISA(void neighbour_radii(runtime::Context& context, const mi::automatic::Points& points,
                                Matrix<float> radii));

// counts[scale][i] is the number of points closer than radii[scale][i] to point i, itself included.
IB_PER_ISA(void count_closer(runtime::Context& context, const mi::automatic::Points& points,
                             Matrix<const float> radii, Matrix<mi::automatic::Row> counts));

// Writes the kMostNearest smallest of n values, rising, and infinity where there are too few.
IB_PER_ISA(void smallest_values(const double* values, Index n, double* smallest));

// How many of the n values are below `bound`.
IB_PER_ISA(Index count_below(const double* values, Index n, double bound));

// Over n columns of `scores`, with a row for each class, the softmax of temperature · score +
// log_prior. Rows are read in whole cache lines.
IB_PER_ISA(mi::automatic::SoftmaxSums sum_softmax(Matrix<const double> scores, Index n_classes,
                                                  Index n, const double* log_prior,
                                                  double temperature));

}  // namespace ib
