// The pricing networks' GPU kernels. csrc/pricing/network_layout.hpp describes the data.
#pragma once

#include "common/cuda/stream.hpp"
#include "pricing/adam.hpp"
#include "pricing/network_layout.hpp"

namespace ib::cuda {

// The floats of workspace that the job needs. A job with fewer models may need more for each.
Index network_workspace(Stream stream, const network::Job& job);
void run_network(Stream stream, const network::Job& job);
void run_adam(Stream stream, const network::Adam& adam);

}  // namespace ib::cuda
