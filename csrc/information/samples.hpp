// What every estimator of mutual information takes and reports, on the CPU and on the GPU.
#pragma once

#include <math.h>

#include "common/types.hpp"

namespace ib::mi {

// Rows of float32 or float64 numbers. It owns nothing.
struct Samples {
  const void* data = nullptr;
  Index width = 1;
  Index stride = 1;  // elements from one row to the next
  bool single = false;
  bool classes = false;          // one column of codes 0, 1, ... for unordered labels
  const Index* order = nullptr;  // row i is stored at order[i]; null means at i

  template <class T>
  IB_SHARED IB_INLINE const T* row(Index i) const {
    return static_cast<const T*>(data) + (order ? order[i] : i) * stride;
  }
  IB_SHARED IB_INLINE double at(Index i, Index column) const {
    return single ? double(row<float>(i)[column]) : row<double>(i)[column];
  }
  // The rows from `first` on.
  IB_SHARED IB_INLINE Samples from(Index first) const {
    Samples rest = *this;
    if (order) {
      rest.order += first;
    } else {
      rest.data = static_cast<const char*>(data) + first * stride * (single ? 4 : 8);
    }
    return rest;
  }
  Samples column(Index i) const {
    return {
        static_cast<const char*>(data) + i * (single ? 4 : 8), 1, stride, single, classes, order};
  }
  IB_SHARED IB_INLINE double epsilon() const { return single ? 0x1p-23 : 0x1p-52; }
};

enum class Method : int { ksg, ksg2, linear, copula, binned };

// From x_not_finite on there is no estimate.
enum class Status : std::int8_t {
  ok,
  saturated,  // y is a function of x, as far as the estimator can resolve
  repeated,   // many rows are copies of others
  x_not_finite,
  y_not_finite,
  too_few_rows,
};

struct Options {
  Method method = Method::ksg;
  Index k = 3;
  Index bins = 0;  // 0 picks the count by shape
  Index n_permutations = 0;
  std::uint64_t seed = 0;
};

constexpr Index kMaxNeighbours = 1024;

// Column c has entries [starts[c], starts[c + 1]) of some samples, which end in one more, a zero.
struct SparsePattern {
  const Index* starts;
  const Index* rows;  // of each entry
};

// Every layer against one y. Group g is rows [bounds[g], bounds[g + 1]) of each.
struct Problem {
  const Samples* layers;
  Index n_layers;
  Samples y;
  const Index* bounds;
  Index n_groups;
  // If not null, the layers are its columns, and there is one group and no permutation.
  const Samples* matrix = nullptr;
  const SparsePattern* sparse = nullptr;  // if not null, `matrix` holds only the entries
};

struct Results {
  double* values;  // (1 + n_permutations, n_layers, n_groups); NaN where the status is an error
  Index* live;     // (n_layers, n_groups): columns that are not constant
  Status* status;  // (n_layers, n_groups)
};

// A column's extremes and mean. The mean is not finite if any entry is not.
struct Summary {
  double low = kInfinity, high = -kInfinity;
  double half_mean = 0;  // the sum of v / 2n, which cannot overflow

  IB_SHARED IB_INLINE void merge(const Summary& other) {
    low = lesser(low, other.low);
    high = greater(high, other.high);
    half_mean += other.half_mean;
  }
  IB_SHARED IB_INLINE bool finite() const { return half_mean - half_mean == 0; }
  IB_SHARED IB_INLINE bool live() const { return low < high; }
};

// Centres a live column and brings its range near 1, so that squares neither overflow nor vanish.
// The gain is a power of two, so only the subtraction rounds.
struct Centring {
  double gain, offset;

  IB_SHARED static Centring of(const Summary& column) {
    int exponent = 0;
    ::frexp(lesser(column.high - column.low, 0x1p1000), &exponent);
    const double gain = ::ldexp(1.0, -greater(exponent, -1000));
    return {gain, greater(column.low, lesser(2 * column.half_mean, column.high)) * gain};
  }
  IB_SHARED IB_INLINE double operator()(double value) const { return value * gain - offset; }
};

// psi(x) for x > 0, by the recurrence up to 10 and the asymptotic series from there.
IB_SHARED inline double digamma(double x) {
  double shift = 0;
  for (; x < 10; x += 1) shift += 1 / x;
  const double s = 1 / (x * x);
  const double tail = 1.0 / 240 - s * (1.0 / 132 - s * 691.0 / 32760);
  return ::log(x) - 0.5 / x - s * (1.0 / 12 - s * (1.0 / 120 - s * (1.0 / 252 - s * tail))) - shift;
}

// Draw 0 is the data as given. In a later draw, row i of x meets row partner[i] of y.
IB_SHARED inline void pair_rows(Index* partner, Index n, std::uint64_t seed, Index group,
                                Index draw) {
  const std::uint64_t stream = random_bits(random_bits(seed, group), draw);
  for (Index i = 0; i < n; ++i) {
    const Index j = draw ? lesser(Index(random_unit(stream, i) * double(i + 1)), i) : i;
    if (j != i) partner[i] = partner[j];
    partner[j] = i;
  }
}

}  // namespace ib::mi
