// Mutual information from samples on the GPU: KSG and "linear", for all layers and groups at once.
#pragma once

#include "information/samples.hpp"
#include "common/cuda/stream.hpp"

namespace ib::cuda {

// As on the CPU, except that a faulty estimate is left at any value. `problem.layers` and
// `problem.bounds` are host arrays; the samples and the results are on the device. Returns the
// bytes of `workspace` that it needs, and does nothing else if that is null. For one group and one
// column of y, `y_order` may list the rows by ascending y, which spares "linear" its sort.
Index layerwise_information(Stream stream, void* workspace, const mi::Problem& problem,
                            const Index* y_order, const mi::Options& options,
                            const mi::Results& results);

}  // namespace ib::cuda
