// A block of GPU threads as the CholeskyThreads of information/linear.hpp.
#pragma once

#include "information/cuda/batch.cuh"
#include "information/linear.hpp"

namespace ib::cuda::samples {

struct WholeBlock {
  static __device__ Index index() { return threadIdx.x; }
  static __device__ Index size() { return blockDim.x; }
  static __device__ void sync() { __syncthreads(); }

  // Each warp finds the maximum for itself, which needs no barrier.
  static __device__ Index largest(const double* values, Index n) {
    int best = 0;
    double most = -kInfinity;
#pragma unroll 4
    for (int i = own_lane(); i < n; i += kWarp) {
      if (!(values[i] > most)) continue;
      most = values[i];
      best = i;
    }
    return warp_reduce(most == warp_reduce(most, Max()) ? best : int(n), Min());
  }

  // Eight rows' loads are in flight at a time.
  static __device__ void deflate(Matrix<double> m, Index width, const Index* rows, Index n,
                                 Index r) {
    for (Index i = index(); i < width; i += size()) {
      double value = m[r][i];
      for (int first = 0; first < n; first += 8) {
        double factors[8], terms[8];
#pragma unroll
        for (int j = 0; j < 8; ++j) {
          const double* row = m[rows[lesser<Index>(first + j, n - 1)]];
          factors[j] = row[r];
          terms[j] = row[i];
        }
#pragma unroll
        for (int j = 0; j < 8; ++j) value -= first + j < n ? factors[j] * terms[j] : 0;
      }
      m[r][i] = value;
    }
  }

  // Runs on the tensor cores, each warp taking 16 rows by 32 columns. A lane is thread t of quad g.
  static __device__ void deflate_rest(Matrix<double> m, Index width, const Index* rows,
                                      const double* share, Index d) {
    const int g = own_lane() / 4, t = own_lane() % 4;
    const int across = int(ceil_div(width, 32)), n_tiles = across * int(ceil_div(d, 16));
    for (int tile = threadIdx.x / kWarp; tile < n_tiles; tile += blockDim.x / kWarp) {
      const int top = tile / across * 16 + g, left = tile % across * 32;
      const bool wanted[2] = {top < d && share[top] > kCollinear,
                              top + 8 < d && share[top + 8] > kCollinear};
      if (!__any_sync(kAllLanes, wanted[0] || wanted[1])) continue;
      double sums[4][4];
      const auto each_entry = [&](const auto& body) {
#pragma unroll
        for (int at = 0; at < 16; ++at) {
          const int half = at / 2 % 2, column = left + at / 4 * 8 + 2 * t + at % 2;
          body(sums[at / 4][at % 4], wanted[half] && column < width, m[top + 8 * half] + column);
        }
      };
      each_entry([](double& sum, bool inside, const double* entry) { sum = inside ? *entry : 0; });
      const Index low = lesser<Index>(top, d - 1), high = lesser<Index>(top + 8, d - 1);
      for (int j = 0; j < kPanel; j += 8) {
        const double *near = m[rows[j + t]], *far = m[rows[j + t + 4]];
        const double a[4] = {-near[low], -near[high], -far[low], -far[high]};
#pragma unroll
        for (int part = 0; part < 4; ++part) {
          const Index column = lesser<Index>(left + 8 * part + g, width - 1);
          const double b[2] = {near[column], far[column]};
          warp_product(sums[part], a, b);
        }
      }
      each_entry([](double& sum, bool inside, double* entry) {
        if (inside) *entry = sum;
      });
    }
  }
};

}  // namespace ib::cuda::samples
