// Passes over the scores and distances from which "auto" estimates information about class labels.
#include "common/simd/math.hpp"
#include "information/cpu/auto/kernels.hpp"

namespace ib::IB_ISA {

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
