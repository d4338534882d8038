// The pricing networks' CPU kernels. csrc/pricing/network_layout.hpp describes the data.
#pragma once

#include "common/cpu/dispatch.hpp"
#include "common/cpu/thread_pool.hpp"
#include "pricing/adam.hpp"
#include "pricing/network_layout.hpp"

namespace ib::network {

// The ridge of the managed portfolios: so much for each known return, and for each stock that a
// thin month lacks, the variance of a characteristic that is uniform on (-1, 1).
constexpr double kPortfolioRidge = 0.01, kRankVariance = 1.0 / 3;

// The inputs and outputs of pack_months. An output that is null is not computed.
struct Packing {
  Index n_months;
  int n_characteristics, data_rows;
  const Month* months;
  const float* characteristics;
  const double* returns;  // NaN where not known
  double scale;           // returns are divided by it
  double min_stocks;      // the portfolios of a month with fewer known returns are shrunk
  float* data;            // chunks by data_rows by kStride
  // With Z the characteristics and a constant, over the stocks whose returns r are known:
  double* moments;     // [Z'Z, Z'r]
  double* portfolios;  // (Z'Z + ridge)^-1 Z'r; needed for the kLeaveOut rows
};

// Floats that each thread of run_network needs. Records, stored rows and scratch lie in that order.
IB_INLINE Index thread_workspace(const Job& job) {
  return job.shape.record_size + job.max_chunks * job.shape.stored_size() +
         largest_scratch(job.shape);
}

}  // namespace ib::network

namespace ib {

IB_PER_ISA(void pack_months(runtime::Context& context, const network::Packing& packing));
IB_PER_ISA(void run_network(runtime::Context& context, const network::Job& job));
IB_PER_ISA(void run_adam(runtime::Context& context, const network::Adam& adam));

}  // namespace ib
