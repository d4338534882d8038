// What every estimator of mutual information takes and reports, on the CPU and on the GPU. A call
// has several layers (the x's), one y, and groups of rows. It makes one estimate for each layer,
// group and draw, where draw 0 is the data as given and each later draw shuffles y.
#pragma once

#include <math.h>

#include "information/methods.hpp"

namespace ib::mi {

// Rows of float32 or float64 numbers. It owns nothing.
struct Samples {
  const void* data = nullptr;
  Index width = 1;
  Index stride = 1;  // elements from one row to the next
  bool float32 = false;
  bool classes = false;          // one column of codes 0, 1, ... for unordered labels
  const Index* order = nullptr;  // row i is stored at order[i]; null means at i

  template <class T>
  IB_SHARED IB_INLINE const T* row(Index i) const {
    return static_cast<const T*>(data) + (order ? order[i] : i) * stride;
  }
  IB_SHARED IB_INLINE double at(Index i, Index column) const {
    return float32 ? double(row<float>(i)[column]) : row<double>(i)[column];
  }
  IB_SHARED IB_INLINE const void* element(Index offset) const {
    return static_cast<const char*>(data) +
           offset * Index(float32 ? sizeof(float) : sizeof(double));
  }
  // The rows from `first` on.
  IB_SHARED IB_INLINE Samples from(Index first) const {
    if (order) return {data, width, stride, float32, classes, order + first};
    return {element(first * stride), width, stride, float32, classes};
  }
  Samples column(Index i) const { return {element(i), 1, stride, float32, classes, order}; }
  IB_SHARED IB_INLINE double epsilon() const { return float32 ? 0x1p-23 : 0x1p-52; }
};

// In rising order of severity. From x_not_finite on there is no estimate.
enum class Status : std::int8_t {
  ok,
  saturated,   // y is a function of x, as far as the estimator can resolve
  duplicates,  // many rows are copies of others
  x_not_finite,
  y_not_finite,
  too_few_rows,
};

// Compressed sparse columns: column c has entries [starts[c], starts[c + 1]). The entries are one
// column of Samples, followed by a zero that stands for everything that is not stored.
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
  // On the CPU alone. If not null, the estimates are of I(layer; y | given).
  const Samples* given = nullptr;
  // On the CPU alone. If not null, (n_permutations, n_groups): y is shifted this far, not shuffled.
  const Index* shifts = nullptr;
};

struct Results {
  double* values;  // (1 + n_permutations, n_layers, n_groups); NaN where the status is an error
  Index* live;     // (n_layers, n_groups): columns that are not constant
  Status* status;  // (n_layers, n_groups)
  // (n_layers, n_groups), or null: the automatic::Candidate that "auto" took
  std::int8_t* chosen = nullptr;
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

// Pairs row i of x with row partner[i] of y: itself in draw 0, and else by a Fisher-Yates shuffle.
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
