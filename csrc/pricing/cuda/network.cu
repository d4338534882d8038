// The pricing networks on a GPU: a kernel for each phase, a block for each model and slice.
//
// The grid covers the largest month, and blocks past the end of the current month return at once.
// So launches do not depend on the month, and one CUDA graph serves all months without padding.
#include "pricing/cuda/network.hpp"

#include "common/cuda/launch.cuh"
#include "common/cuda/reduce.cuh"
#include "pricing/network_pass.hpp"
#include "pricing/network_reduce.hpp"

namespace ib::cuda {
namespace {

using namespace network;

constexpr int kThreads = 256;
// Longer slices share out the fixed cost of a block; shorter ones fill the GPU with few models.
// Calibrated on an H100, with 10 to 180 models of 5,000 stocks.
constexpr Index kBlocksPerMultiprocessor = 2, kMaxSliceChunks = 16, kMaxSlices = 64;

__device__ __forceinline__ float4 load4(const float* from) {
  return *reinterpret_cast<const float4*>(from);
}

// The GPU's Block (see pricing/network_pass.hpp). With kShared, its scratch is in shared memory.
template <bool kShared>
struct GpuBlock {
  using Value = float;
  static constexpr int kLanes = kWarp, kWidth = 1;

  __device__ static int rank() { return threadIdx.x; }
  __device__ static constexpr int size() { return kThreads; }
  __device__ static int group() { return threadIdx.x / kWarp; }
  __device__ static constexpr int groups() { return kThreads / kWarp; }
  __device__ static int lane() { return threadIdx.x % kWarp; }
  __device__ static constexpr int width(int) { return kChunk; }
  __device__ static float sum(float value) { return block_reduce(value, Sum()); }
  __device__ static float load(const float* from) { return *from; }
  __device__ static void store(float* to, float value) { *to = value; }
  __device__ static float exp(float value) { return expf(value); }

  __device__ static void prefetch(const float*, Index) {}
  __device__ static Matrix<float> staging(Matrix<float> scratch, Matrix<float>) { return scratch; }

  __device__ static void sync() {
    if constexpr (kShared) await_copies<0>();
    __syncthreads();
  }

  __device__ static Matrix<const float> fetch(Matrix<const float> from, Matrix<float> to,
                                              int rows) {
    if constexpr (kShared) {
      for (int row = group(); row < rows; row += groups()) {
        copy_async(to[row] + 4 * lane(), from[row] + 4 * lane());
      }
      commit_copies();
    }
    return {kShared ? to.data : from.data, kStride};
  }

  __device__ static void transpose(Matrix<const float> from, Matrix<float> to, int rows,
                                   int columns) {
    for (int i = rank(); i < rows * columns; i += size())
      to[i / rows][i % rows] = from[i % rows][i / rows];
  }

  // Only one thread ever adds to an address, so sums repeat exactly. An atomic need not wait.
  __device__ static void add(float* total, float value) {
    value = warp_reduce(value, Sum());
    if (lane() == 0) atomicAdd(total, value);
  }

  // A warp takes kRows rows, and a lane four stocks of each.
  template <int kRows>
  __device__ __forceinline__ static void product_rows(Weights weights, int rows, int depth,
                                                      const float* x, float* out) {
    for (int first = kRows * group(); first < rows; first += kRows * groups()) {
      const float* left[kRows];
      float4 sums[kRows] = {};
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        left[r] = weights.data + lesser(first + r, rows - 1) * weights.row_step;
      }
#pragma unroll 8
      for (int k = 0; k < depth; ++k) {
        const float4 right = load4(x + k * kStride);
#pragma unroll
        for (int r = 0; r < kRows; ++r) {
          const float weight = left[r][k * weights.depth_step];
          sums[r].x += weight * right.x;
          sums[r].y += weight * right.y;
          sums[r].z += weight * right.z;
          sums[r].w += weight * right.w;
        }
      }
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        if (first + r < rows) *reinterpret_cast<float4*>(out + (first + r) * kStride) = sums[r];
      }
    }
  }

  __device__ __forceinline__ static void product(Weights weights, int rows, int depth,
                                                 Matrix<const float> x, Matrix<float> out, int) {
    const float* from = x.data + 4 * lane();
    float* to = out.data + 4 * lane();
    if (round_up(rows, 2 * groups()) % (4 * groups())) {
      product_rows<2>(weights, rows, depth, from, to);
    } else {
      product_rows<4>(weights, rows, depth, from, to);
    }
  }

  // A warp takes 16 rows by 4 columns: each quarter of it 4 by 4, with its lanes across the stocks.
  __device__ __forceinline__ static void add_outer(Matrix<const float> x, int rows,
                                                   Matrix<const float> y, int columns,
                                                   Matrix<float> total, int) {
    const int across = (columns + 3) / 4, tiles = (rows + 15) / 16 * across, part = lane() % 8;
    for (int tile = group(); tile < tiles; tile += groups()) {
      const int row = tile / across * 16 + lane() / 8 * 4, column = tile % across * 4;
      float sums[16] = {};
#pragma unroll
      for (int n = 0; n < kChunk; n += 32) {
        float4 right[4];
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          right[j] = load4(y.data + lesser(column + j, columns - 1) * kStride + 4 * part + n);
        }
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const float4 left = load4(x.data + lesser(row + i, rows - 1) * kStride + 4 * part + n);
#pragma unroll
          for (int j = 0; j < 4; ++j) {
            float& sum = sums[4 * i + j];
            sum += left.x * right[j].x;
            sum += left.y * right[j].y;
            sum += left.z * right[j].z;
            sum += left.w * right[j].w;
          }
        }
      }
      // Each exchange halves the sums that a lane holds, leaving those at 2 part and 2 part + 1.
#pragma unroll
      for (int step = 4; step; step /= 2) {
#pragma unroll
        for (int i = 0; i < 8; ++i) {
          if (i >= 2 * step) continue;
          const float low = sums[i], high = sums[i + 2 * step];
          const bool upper = part & step;
          sums[i] = (upper ? high : low) + __shfl_xor_sync(kAllLanes, upper ? low : high, step);
        }
      }
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const int r = row + part / 2, c = column + part % 2 * 2 + i;
        if (r < rows && c < columns) atomicAdd(total[r] + c, sums[i]);
      }
    }
  }
};

// A model's workspace holds its slices' records, its stored rows and any scratch that spills.
struct LaunchPlan {
  Index chunks_each, slices, spilled, model_size;

  LaunchPlan(Stream stream, const Job& job) {
    const Limits& gpu = limits(stream);
    const Index blocks = kBlocksPerMultiprocessor * gpu.multiprocessors;
    chunks_each = greater(lesser(ceil_div(job.n_models * job.max_chunks, blocks), kMaxSliceChunks),
                          ceil_div(job.max_chunks, kMaxSlices));
    slices = ceil_div(job.max_chunks, chunks_each);
    const Index scratch = largest_scratch(job.shape);
    spilled = scratch * Index(sizeof(float)) > gpu.shared_bytes ? scratch : 0;
    model_size =
        slices * (job.shape.record_size + spilled) + job.max_chunks * job.shape.stored_size();
  }

  __device__ Slice slice(const Job& job, Index model, Index index) const {
    const Index count = ceil_div(ceil_div(job.months[*job.month].n_stocks, kChunk), chunks_each);
    float* records = job.workspace + model * model_size;
    float* stored = records + slices * job.shape.record_size;
    float* scratch = stored + job.max_chunks * job.shape.stored_size() + index * spilled;
    return {model, index, count, chunks_each, records, stored, scratch};
  }
};

template <Phase kPhase, bool kShared>
__global__ void __launch_bounds__(kThreads, kBlocksPerMultiprocessor)
    phase_kernel(const __grid_constant__ Job job, LaunchPlan plan, int layer, bool is_first) {
  Slice slice = plan.slice(job, blockIdx.x, blockIdx.y);
  if (slice.index >= slice.count) return;
  if constexpr (kShared) slice.scratch = shared_memory<float>();
  run_phase(GpuBlock<kShared>(), job, slice, layer, kPhase, is_first);
}

__global__ void __launch_bounds__(kThreads)
    reduce_kernel(const __grid_constant__ Job job, LaunchPlan plan) {
  reduce_slices(GpuBlock<false>(), job, plan.slice(job, blockIdx.x, 0));
}

__global__ void adam_kernel(Adam adam) {
  adam.update(Index(blockIdx.x) * kThreads + threadIdx.x, adam.size, Index(gridDim.x) * kThreads);
}

template <bool kShared>
auto kernel_for(Phase phase) {
  return phase == Phase::forward   ? phase_kernel<Phase::forward, kShared>
         : phase == Phase::moments ? phase_kernel<Phase::moments, kShared>
         : phase == Phase::output  ? phase_kernel<Phase::output, kShared>
                                   : phase_kernel<Phase::backward, kShared>;
}

void run_month(Stream stream, const Job& job) {
  const LaunchPlan plan(stream, job);
  const dim3 blocks(unsigned(job.n_models), unsigned(plan.slices));
  for_each_phase(job, [&](Phase phase, int layer, bool is_first) {
    const Index bytes = plan.spilled ? 0 : Scratch(job.shape, layer).size * sizeof(float);
    const auto kernel = plan.spilled ? kernel_for<false>(phase) : kernel_for<true>(phase);
    launch(stream, kernel, {blocks, kThreads, bytes}, job, plan, layer, is_first);
  });
  launch(stream, reduce_kernel, {dim3(blocks.x), kThreads}, job, plan);
}

}  // namespace

Index network_workspace(Stream stream, const Job& job) {
  return job.n_models * LaunchPlan(stream, job).model_size;
}

void run_network(Stream stream, const Job& job) {
  for (Index t = 0; t < job.n_months; ++t) run_month(stream, job.for_month(t));
}

void run_adam(Stream stream, const Adam& adam) {
  launch(stream, adam_kernel, {blocks_for(stream, adam.size, 2 * kThreads), kThreads}, adam);
}

}  // namespace ib::cuda
