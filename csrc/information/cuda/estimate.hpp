// Mutual information from samples on the GPU: KSG and "linear", for all layers and groups at once.
#pragma once

#include "common/cuda/stream.hpp"
#include "information/samples.hpp"

namespace ib::cuda {

// Returns the bytes of `workspace` that it needs, and does nothing else if that is null. Otherwise
// it works as on the CPU, for a method that is `on_gpu`, but leaves a faulty estimate at any value.
// `problem.layers` and `problem.bounds` are host arrays; the samples and results are on the device.
// For one group and one column of y, `y_order` may list the rows by rising y, which saves a sort.
Index layerwise_information(Stream stream, void* workspace, const mi::Problem& problem,
                            const Index* y_order, const mi::EstimatorOptions& options,
                            const mi::Results& results);

}  // namespace ib::cuda
