// One step of Adam (Kingma and Ba, 2015), the optimiser of the pricing networks. It reads the
// gradient, and updates the parameters, Adam's two moments and a moving average of the parameters
// (Polyak averaging) in place, on the CPU or a GPU.
#pragma once

#include "common/types.hpp"

namespace ib::network {

struct Adam {
  // The usual constants. The weights are 1 - beta, written out since float32 would round that.
  static constexpr float kBeta1 = 0.9f, kWeight1 = 0.1f, kBeta2 = 0.999f, kWeight2 = 0.001f;
  static constexpr float kEpsilon = 1e-8f;
  // Early on, the average spans only about the last tenth of the steps, so that a short run does
  // not keep its random start.
  static constexpr float kWarmUp = 10;

  Index size;
  float rate;
  float averaging;    // the share of `average` that a step keeps; with 0 it equals the parameters
  const Index* step;  // counts from 1
  const float* gradient;
  float *parameters, *mean, *square;  // the last two average the gradient and its square
  float* average;

  IB_SHARED IB_INLINE void update(Index begin, Index end, Index stride) const {
    const float scaled_rate = rate / (1 - __builtin_powf(kBeta1, float(*step)));
    const float unbias = 1 / (1 - __builtin_powf(kBeta2, float(*step)));
    const float kept = lesser(averaging, (float(*step) - 1) / (float(*step) - 1 + kWarmUp));
#ifndef __CUDACC__
#pragma omp simd
#endif
    for (Index i = begin; i < end; i += stride) {
      const float g = gradient[i];
      const float first = mean[i] = kBeta1 * mean[i] + kWeight1 * g;
      const float second = square[i] = kBeta2 * square[i] + kWeight2 * g * g;
      parameters[i] -= scaled_rate * first / (__builtin_sqrtf(second * unbias) + kEpsilon);
      average[i] = kept * average[i] + (1 - kept) * parameters[i];
    }
  }
};

}  // namespace ib::network
