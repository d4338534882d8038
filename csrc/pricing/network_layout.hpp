// The loading network's shape, and how its months, parameters and workspace lie in memory.
//
// A month is cut into chunks of kChunk stocks, each stored a feature to a row, so that vector lanes
// and GPU threads run across stocks and no layer's width needs padding.
#pragma once

#include <utility>

#include "common/types.hpp"

namespace ib::network {

// The stride is an odd number of cache lines, which spreads a chunk's rows over the cache's sets.
constexpr int kChunk = 128, kStride = 144;
constexpr int kMaxHidden = 10;
constexpr int kLineFloats = 16;            // floats in a cache line
constexpr double kRegressionRidge = 1e-5;  // of the mean diagonal

// The rows of a chunk after its characteristics. kPresent is 1 for a stock and 0 for padding, so it
// is also the constant instrument. The optional rows from kLeaveOut on hold how much each managed
// portfolio falls when the stock's own return is left out.
enum DataRow { kPresent, kKnown, kReturn, kLeaveOut };
// The axes of a Job's `penalties`, `summary` and `rows`.
enum Penalty { kBottleneck, kL1, kGroup, kPenalties };
enum SummaryRow { kFactors, kMeanSquares, kVarianceSums, kSummaryRows };
enum ResultRow { kFitted, kHeldOut, kForecast, kResultRows };

struct Month {
  Index first_chunk, n_stocks, n_known, first_row;
};

// Layer l < n_hidden is linear, batch-normalised and rectified; layer n_hidden is the head, whose
// outputs are the loadings' means and then their log variances.
struct Shape {
  int n_hidden = 0, n_factors = 0;
  int n_portfolios = 0;             // zero when the factors come from a regression
  int inputs[kMaxHidden + 1] = {};  // of each layer
  int outputs[kMaxHidden + 1] = {};
  int first_unit[kMaxHidden + 1] = {};  // the number of outputs of all earlier layers
  int widest = 0;                       // the width of the widest hidden layer

  // Offsets into a model's parameters. A layer's matrix is inputs by outputs. Its biases follow,
  // and a hidden layer's scales follow those. The mixing matrix is factors by portfolios.
  int weights[kMaxHidden + 1] = {}, biases[kMaxHidden + 1] = {};
  int mixing = 0, n_parameters = 0;

  // Offsets into a record, which holds one slice's sums over its stocks. The gradient comes first.
  int unit_sums = 0, unit_squares = 0;          // of hidden units, before normalising
  int gram = 0, projection = 0, variances = 0;  // for the regression
  int factor_gradients = 0, mean_squares = 0, variance_sums = 0, losses = 0, record_size = 0;

  Shape() = default;
  // `widths` holds the number of characteristics, then the hidden widths.
  Shape(const int* widths, int hidden, int factors, int portfolios)
      : n_hidden(hidden), n_factors(factors), n_portfolios(portfolios) {
    int size = 0, units = 0;
    const auto take = [&size](int count) { return std::exchange(size, size + count); };
    for (int l = 0; l <= hidden; ++l) {
      inputs[l] = widths[l];
      outputs[l] = l < hidden ? widths[l + 1] : 2 * factors;
      first_unit[l] = units;
      weights[l] = take(inputs[l] * outputs[l]);
      biases[l] = take(l < hidden ? 2 * outputs[l] : outputs[l]);
      units += outputs[l];
      if (l < hidden) widest = greater(widest, outputs[l]);
    }
    mixing = take(factors * portfolios);
    n_parameters = size;
    unit_sums = take(first_unit[hidden]);
    unit_squares = take(first_unit[hidden]);
    gram = take(portfolios ? 0 : factors * factors);
    projection = take(factors);
    variances = take(factors);
    factor_gradients = take(factors);
    mean_squares = take(factors);
    variance_sums = take(factors);
    losses = take(factors);
    record_size = int(round_up(size, kLineFloats));
  }

  IB_SHARED IB_INLINE int scales(int l) const { return biases[l] + outputs[l]; }

  // What a chunk keeps between phases: every layer's outputs, then one layer's gradients.
  IB_SHARED IB_INLINE int gradient_row() const {
    return first_unit[n_hidden] + (n_portfolios ? 0 : outputs[n_hidden]);
  }
  IB_SHARED IB_INLINE Index stored_size() const { return Index(gradient_row() + widest) * kStride; }
};

// The scratch memory of a block that works on one layer, as offsets in floats.
struct Scratch {
  int raw, active, out, spare;  // tiles: inputs before and after activation, outputs, and one more
  int residuals, norms, factors, inverse_factor, elimination, size;

  IB_SHARED IB_INLINE Scratch(const Shape& shape, int l) : size(0) {
    const bool head = l == shape.n_hidden;
    const int in = shape.inputs[l], units = shape.outputs[l], k = head ? shape.n_factors : 0;
    const int regressors = shape.n_portfolios ? 0 : k;
    raw = take(in * kStride);
    active = take(l ? in * kStride : 0);
    out = take(units * kStride);
    spare = take(greater(l ? in : 0, head ? k : units) * kStride);
    residuals = take(kStride);
    norms = take(2 * in + 4 * units);
    factors = take(k);
    inverse_factor = take(regressors * regressors);
    elimination = take(4 * regressors * (regressors + 1));
  }

 private:
  IB_SHARED IB_INLINE int take(int count) {
    const int start = size;
    size += (count + kLineFloats - 1) / kLineFloats * kLineFloats;
    return start;
  }
};

IB_INLINE Index largest_scratch(const Shape& shape) {
  int size = 0;
  for (int l = 0; l <= shape.n_hidden; ++l) size = greater(size, Scratch(shape, l).size);
  return size;
}

// One pass of several models of one shape over some months. Every pointer is on the device that
// runs it.
struct Job {
  Shape shape;
  Index n_models = 0, n_months = 1, max_chunks = 0, n_rows = 0;
  int data_rows = 0;            // of a chunk
  const float* data = nullptr;  // chunks by data_rows by kStride
  // Optional, and only without `gradient`: n_rows by the characteristics, which the chunks then
  // lack. It spares a single pass the cost of packing them.
  const float* characteristics = nullptr;
  const Month* months = nullptr;
  const float* portfolios = nullptr;  // months by n_portfolios
  const Index* month = nullptr;       // read on the device, so one CUDA graph serves every month
  const float* parameters = nullptr;  // models by n_parameters
  const float* penalties = nullptr;   // models by kPenalties
  const float* premia = nullptr;      // models by n_factors: the factors to forecast with
  float* workspace = nullptr;
  Index workspace_size = 0;

  // With `gradient`, `loss` gets each model's mean loss; without, its summed held-out error.
  float* loss = nullptr;
  float* gradient = nullptr;
  // Optional, and only without `gradient`. A row holds max_chunks * kChunk stocks.
  float* summary = nullptr;  // models by kSummaryRows by n_factors
  float* rows = nullptr;     // models by kResultRows rows
  // Optional, only for regression factors, and each models by n_factors by n_factors: the Gram
  // matrix of the loadings' means over known returns, and what the regression should add to it.
  float* grams = nullptr;
  const float* additions = nullptr;
  // Instead of `rows`, for one model: each hidden layer, then the loadings, as n_rows by its width.
  float* activations = nullptr;

  // Optional, and only without `gradient`: the first layer's products, chunks by n_seeds by outputs
  // by kChunk. Model m then has the parameters of seed m % n_seeds, and sets characteristic
  // first_omitted + m / n_seeds, if there is one, to zero.
  const float* first_products = nullptr;
  Index n_seeds = 0, first_omitted = 0;

  // The job for month t of n_months. Each has an entry in `month`, `loss`, `summary`, `grams` and
  // `additions`.
  IB_INLINE Job for_month(Index t) const {
    Job job = *this;
    job.month += t;
    job.loss += t * n_models;
    if (summary) job.summary += t * n_models * kSummaryRows * shape.n_factors;
    const Index matrices_before = t * n_models * shape.n_factors * shape.n_factors;
    if (grams) job.grams += matrices_before;
    if (additions) job.additions += matrices_before;
    return job;
  }
};

// A matrix of weights, or its transpose.
struct Weights {
  const float* data;
  int row_step, depth_step;
};

// The chunks that a block takes, and its model's memory.
struct Slice {
  Index model, index, count, chunks_each;
  float *records, *stored, *scratch;

  // A record's entry, summed over the month's slices.
  IB_SHARED IB_INLINE float total(const Shape& shape, int offset) const {
    float sum = records[offset];
    for (Index s = 1; s < count; ++s) sum += records[s * shape.record_size + offset];
    return sum;
  }
};

enum class Phase { forward, moments, output, backward };

// Calls run(phase, layer, is_first) in order. Each phase needs sums over all stocks from the last.
template <class Run>
IB_INLINE void for_each_phase(const Job& job, const Run& run) {
  const int head = job.shape.n_hidden;
  const bool regression = !job.shape.n_portfolios;
  for (int l = 0; l < head; ++l) run(Phase::forward, l, l == 0);
  if (regression) run(Phase::moments, head, head == 0);
  run(Phase::output, head, head == 0 && !regression);
  for (int l = head - 1; job.gradient && l >= 0; --l) run(Phase::backward, l, false);
}

}  // namespace ib::network
