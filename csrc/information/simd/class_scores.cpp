// Passes over the scores and distances from which "auto" estimates information about class labels.
#include "common/simd/math.hpp"
#include "information/cpu/auto/kernels.hpp"
#include "information/simd/any_less.hpp"

namespace ib::IB_ISA {

// Each lane keeps the smallest of its own values in order, and the lanes' lists are then merged.
void smallest_values(const double* values, Index n, double* smallest) {
  using V = Vector<double>;
  constexpr int kWide = kLanes<double>, kCount = mi::automatic::kMostNearest;
  V held[kCount];
  for (V& value : held) value = splat(kInfinity);
  const auto insert = [&](V value) __attribute__((always_inline)) {
    if (!any_less(value, held[kCount - 1])) return;
#pragma GCC unroll 16
    for (int i = kCount - 1; i > 0; --i) held[i] = lesser(held[i], greater(held[i - 1], value));
    held[0] = lesser(held[0], value);
  };
  const Index whole = n / kWide * kWide;
  for (Index i = 0; i < whole; i += kWide) insert(load(values + i));
  double rest[kWide];
  for (int lane = 0; lane < kWide; ++lane) {
    rest[lane] = whole + lane < n ? values[whole + lane] : kInfinity;
  }
  insert(load(rest));

  double lists[kCount][kWide];
#pragma GCC unroll 16
  for (int i = 0; i < kCount; ++i) store(lists[i], held[i]);
  int taken[kWide] = {};
  for (int i = 0; i < kCount; ++i) {
    int best = 0;
    for (int lane = 1; lane < kWide; ++lane) {
      best = lists[taken[lane]][lane] < lists[taken[best]][best] ? lane : best;
    }
    smallest[i] = lists[taken[best]++][best];
  }
}

Index count_below(const double* values, Index n, double bound) {
  Index count = 0;
  for (Index i = 0; i < n; ++i) count += values[i] < bound;
  return count;
}

mi::automatic::SoftmaxSums sum_softmax(Matrix<const double> scores, Index n_classes, Index n,
                                       const double* log_prior, double temperature) {
  using V = Vector<double>;
  mi::automatic::SoftmaxSums sums;
  for (Index first = 0; first < n; first += kLanes<double>) {
    const auto logit = [&](Index c) {
      return temperature * load(scores[c] + first) + log_prior[c];
    };
    V largest = logit(0), total{}, mean{}, square{};
    for (Index c = 1; c < n_classes; ++c) largest = greater(largest, logit(c));
    for (Index c = 0; c < n_classes; ++c) {
      const V weight = exp(logit(c) - largest), score = load(scores[c] + first);
      total += weight;
      mean += weight * score;
      square += weight * score * score;
    }
    mean /= total;
    const V value = largest + log(total), variance = square / total - mean * mean;
    for (Index lane = 0; lane < lesser<Index>(kLanes<double>, n - first); ++lane) {
      sums.value += value[lane];
      sums.slope += mean[lane];
      sums.curvature += variance[lane];
    }
  }
  return sums;
}

}  // namespace ib::IB_ISA
