// The end of a pass: one block adds up the records of a model's slices into its loss, and its
// gradient or summary. It also adds the L1 and group penalties. See network_pass.hpp.
#pragma once

#include "pricing/network_layout.hpp"

namespace ib::network {

// Returns this thread's part of l1 * sum |weight|, and adds the derivative of that to `gradient`.
IB_SHARED IB_INLINE float penalise(const float* weights, float* gradient, float l1, int first,
                                   int count, int step) {
  float sum = 0;
#ifndef __CUDACC__
#pragma omp simd reduction(+ : sum)
#endif
  for (int i = first; i < count; i += step) {
    gradient[i] += (weights[i] > 0 ? l1 : 0) - (weights[i] < 0 ? l1 : 0);
    sum += __builtin_fabsf(weights[i]);
  }
  return l1 * sum;
}

// Returns penalty * the Euclidean norm of one characteristic's weights (the group lasso), and adds
// the derivative of that to `gradient`.
IB_SHARED IB_INLINE float penalise_group(const float* weights, float* gradient, float penalty,
                                         int count) {
  float squares = 0;
#ifndef __CUDACC__
#pragma omp simd reduction(+ : squares)
#endif
  for (int i = 0; i < count; ++i) squares += weights[i] * weights[i];
  const float norm = __builtin_sqrtf(squares);
  const float slope = norm > 0 ? penalty / norm : 0;
#ifndef __CUDACC__
#pragma omp simd
#endif
  for (int i = 0; i < count; ++i) gradient[i] += slope * weights[i];
  return penalty * norm;
}

// Block::sum adds a float over all its threads.
template <class Block>
IB_SHARED IB_INLINE void reduce_slices(const Block& block, const Job& job, const Slice& slice) {
  const Shape& shape = job.shape;
  const int k = shape.n_factors, rank = block.rank(), size = block.size();
  if (!job.gradient) {
    if (rank == 0) job.loss[slice.model] = slice.total(shape, shape.losses);
    for (int i = rank; job.summary && i < 2 * k; i += size) {
      // The variance sums follow the mean squares, both in a record and in the summary.
      const Index row = kSummaryRows * slice.model + kMeanSquares;
      job.summary[row * k + i] = slice.total(shape, shape.mean_squares + i);
    }
    return;
  }
  const float share = 1 / float(job.months[*job.month].n_known);
  const float* parameters = job.parameters + slice.model * shape.n_parameters;
  const float* portfolios = job.portfolios + *job.month * shape.n_portfolios;
  float* gradient = job.gradient + slice.model * shape.n_parameters;
  const int n_weights = shape.mixing, n_portfolios = shape.n_portfolios;
  for (int i = rank; i < n_weights; i += size) gradient[i] = share * slice.total(shape, i);
  for (int f = block.group(); f < k; f += block.groups()) {
    const float outer = share * slice.total(shape, shape.factor_gradients + f);
    float* row = gradient + n_weights + f * n_portfolios;
    for (int j = block.lane(); j < n_portfolios; j += Block::kLanes) row[j] = outer * portfolios[j];
  }
  block.sync();

  const float l1 = job.penalties[kPenalties * slice.model + kL1];
  float loss =
      penalise(parameters + n_weights, gradient + n_weights, l1, rank, k * n_portfolios, size);
  if (shape.n_hidden) {
    loss += penalise(parameters, gradient, l1, rank, shape.biases[0], size);
  } else {
    // The head is the first layer, and only its means are penalised.
    for (int i = block.group() * 2 * k; i < shape.biases[0]; i += block.groups() * 2 * k) {
      loss += penalise(parameters + i, gradient + i, l1, block.lane(), k, Block::kLanes);
    }
  }
  block.sync();  // Below, a weight belongs to another thread.

  const float group_penalty = job.penalties[kPenalties * slice.model + kGroup];
  const int n_penalised = shape.n_hidden ? shape.outputs[0] : k;
  for (int j = rank; group_penalty > 0 && j < shape.inputs[0]; j += size) {
    const int row = j * shape.outputs[0];
    loss += penalise_group(parameters + row, gradient + row, group_penalty, n_penalised);
  }
  for (int f = rank; f < k; f += size) loss += 0.5f * share * slice.total(shape, shape.losses + f);
  loss = block.sum(loss);
  if (rank == 0) job.loss[slice.model] = loss;
}

}  // namespace ib::network
