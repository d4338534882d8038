// The entry points for mutual information from samples on the CPU.
#pragma once

#include <vector>

#include "common/cpu/thread_pool.hpp"
#include "information/samples.hpp"

namespace ib::mi {

// Fills in `results`, and reports faults in the data there. The caller has checked the options.
void layerwise_information(runtime::Context& context, const Problem& problem,
                           const EstimatorOptions& options, const Results& results);

// Writes I(x[i]; y[j]) to values[i * y.size() + j], for single columns of n finite rows. An empty y
// stands for x. An entry is NaN if the rows are too few for it.
void information_matrix(runtime::Context& context, const std::vector<Samples>& x,
                        const std::vector<Samples>& y, Index n, const EstimatorOptions& options,
                        double* values);

// Whether the method takes Problem::given.
constexpr bool takes_given(Method method) {
  return method != Method::ksg2 && method != Method::binned;
}

// More columns than this would explain too much of any x and y by chance.
constexpr Index most_given_columns(Index n) { return n / 2; }

// One pair of n rows. Permutations in `options` are ignored.
Status mutual_information(runtime::Context& context, const Samples& x, const Samples& y, Index n,
                          EstimatorOptions options, double& value);

}  // namespace ib::mi
