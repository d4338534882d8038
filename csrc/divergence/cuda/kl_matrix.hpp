// KL(p ‖ q) = Σ p ln p − Σ p ln q on the GPU: one pass over the inputs, and one product.
#pragma once

#include "common/cuda/stream.hpp"

namespace ib::cuda {

// Whether every row has finite entries, none negative, and a positive sum. Waits for the stream.
bool are_distributions(Stream stream, const double* counts, Index rows, Index k, double* flag);

template <class T>
struct DivergenceJob {
  const T *p, *q;
  T* out;
  Index batch, n, m, k;
  // The scaled rows of p and then ln q, padded to a multiple of kTensorCorePadding; Σ p ln p; and a
  // flag.
  T* scratch;
};

// Fills the scratch array.
template <class T>
void prepare_divergences(Stream stream, const DivergenceJob<T>& job);

// If `multiplied`, `out` already holds Σ p ln q. Waits; false if a row is no distribution.
template <class T>
bool finish_divergences(Stream stream, const DivergenceJob<T>& job, bool multiplied);

}  // namespace ib::cuda
