// Mutual information from samples, on the CPU.
#pragma once

#include "information/samples.hpp"
#include "common/cpu/thread_pool.hpp"

namespace ib::mi {

// Faults in the data are reported through `status`. Throws std::invalid_argument for bad options.
void layerwise_information(runtime::Context& context, const Problem& problem,
                           const Options& options, const Results& results);

// One pair of n rows. Permutations in `options` are ignored.
Status mutual_information(runtime::Context& context, const Samples& x, const Samples& y, Index n,
                          Options options, double& value);

}  // namespace ib::mi
