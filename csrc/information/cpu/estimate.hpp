// The entry points for mutual information from samples on the CPU.
#pragma once

#include "common/cpu/thread_pool.hpp"
#include "information/samples.hpp"

namespace ib::mi {

// Fills in `results`, and reports faults in the data there. The caller has checked the options.
void layerwise_information(runtime::Context& context, const Problem& problem,
                           const EstimatorOptions& options, const Results& results);

// One pair of n rows. Permutations in `options` are ignored.
Status mutual_information(runtime::Context& context, const Samples& x, const Samples& y, Index n,
                          EstimatorOptions options, double& value);

}  // namespace ib::mi
