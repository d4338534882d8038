// The optimiser of the pricing networks.
#pragma once

#include "common/types.hpp"

namespace ib::network {

// Adam (Kingma and Ba, 2015) with the usual constants, on `size` parameters.
struct Adam {
  Index size;
  float rate;
  const Index* step;  // counts from 1
  const float* gradient;
  float *parameters, *mean, *square;

  IB_SHARED IB_INLINE void update(Index begin, Index end, Index stride) const {
    const float scaled_rate = rate / (1 - __builtin_powf(0.9f, float(*step)));
    const float unbias = 1 / (1 - __builtin_powf(0.999f, float(*step)));
#ifndef __CUDACC__
#pragma omp simd
#endif
    for (Index i = begin; i < end; i += stride) {
      const float slope = gradient[i];
      const float first = mean[i] = 0.9f * mean[i] + 0.1f * slope;
      const float second = square[i] = 0.999f * square[i] + 0.001f * slope * slope;
      parameters[i] -= scaled_rate * first / (__builtin_sqrtf(second * unbias) + 1e-8f);
    }
  }
};

}  // namespace ib::network
