// What the GPU's estimators of mutual information share: the layout of a call, passes over its
// columns, a sort within groups, and shuffles. A cell is one layer within one group.
#pragma once

#include <vector>

#include "common/arena.hpp"
#include "common/cuda/launch.cuh"
#include "common/cuda/reduce.cuh"
#include "information/samples.hpp"

namespace ib::cuda::samples {

using namespace mi;

constexpr int kThreads = 256;

// For grid-stride loops by thread or by warp.
__device__ __forceinline__ Index first_thread() {
  return Index(blockIdx.x) * blockDim.x + threadIdx.x;
}
__device__ __forceinline__ Index all_threads() { return Index(gridDim.x) * blockDim.x; }
__device__ __forceinline__ Index first_warp() { return first_thread() / kWarp; }
__device__ __forceinline__ Index all_warps() { return all_threads() / kWarp; }
__device__ __forceinline__ int own_lane() { return threadIdx.x % kWarp; }

// Consecutive ranges: range i is [starts[i], starts[i + 1]).
struct Ranges {
  const Index* starts;
  Index count, total;

  __device__ Index operator[](Index i) const { return starts[i]; }
  __device__ Index size(Index i) const { return starts[i + 1] - starts[i]; }
  __device__ Index holding(Index item) const {
    Index low = 0;
    for (Index span = count; span > 1; span -= span / 2) {
      if (starts[low + span / 2] <= item) low += span / 2;
    }
    return low;
  }
};

// Queues kernels and carves up the workspace. Without one it only adds up the bytes, so the same
// code both measures a call and makes it.
class Queue {
 public:
  Queue(Stream stream, void* workspace) : stream(stream), arena_{std::uintptr_t(workspace)} {}

  bool measuring() const { return arena_.base == 0; }
  Index bytes() const { return arena_.bytes; }

  template <class T>
  T* take(Index n) {
    return arena_.span<T>(n).data;
  }
  template <class T>
  T* clear(T* data, Index n) {
    if (!measuring()) fill_zero(stream, data, n);
    return data;
  }
  // CUDA has staged pageable memory by the time that the call returns.
  template <class T>
  T* copy(T* to, const T* host, Index n) {
    if (measuring()) return to;
    const auto handle = static_cast<cudaStream_t>(stream.handle);
    check(cudaMemcpyAsync(to, host, n * sizeof(T), cudaMemcpyDefault, handle));
    return to;
  }
  template <class T>
  const T* upload(const std::vector<T>& host) {
    return copy(take<T>(Index(host.size())), host.data(), Index(host.size()));
  }
  template <class Size>
  Ranges ranges(Index count, const Size& size) {
    std::vector<Index> starts(count + 1);
    for (Index i = 0; i < count; ++i) starts[i + 1] = starts[i] + size(i);
    return {upload(starts), count, starts[count]};
  }

  template <class Kernel, class... Arguments>
  void run(Kernel kernel, LaunchShape shape, const Arguments&... arguments) {
    if (!measuring()) launch(stream, kernel, shape, arguments...);
  }
  // A grid-stride kernel with up to `n_threads` threads.
  template <class Kernel, class... Arguments>
  void each(Index n_threads, Kernel kernel, const Arguments&... arguments) {
    run(kernel, {blocks_for(stream, n_threads, kThreads), kThreads}, arguments...);
  }

  const Stream stream;

 private:
  Arena arena_;
};

// The rows in group order. Each group is cut into pieces, the units of a pass over the samples.
struct Rows {
  Ranges groups, pieces;
  const Index* group_of;

  struct Piece {
    Index group, first, last;
  };
  __device__ Piece piece(Index number) const {
    const Index group = pieces.holding(number), at = number - pieces[group];
    const Index n = groups.size(group), parts = pieces.size(group);
    return {group, groups[group] + n * at / parts, groups[group] + n * (at + 1) / parts};
  }
};

// The layers and then the target, with their columns numbered in one sequence.
struct Batch {
  Rows rows;
  Index n_layers;
  const Samples* sides;
  Ranges columns;
  Summary* summaries;  // (groups, columns)
  Results results;
  const bool* estimable;  // (layers, groups): both sides are finite, and not constant

  __device__ Index n_groups() const { return rows.groups.count; }
  __device__ Index cell(Index layer, Index group) const { return layer * n_groups() + group; }
  __device__ Index column(Index group, Index side, Index i = 0) const {
    return group * columns.total + columns[side] + i;
  }
};

// A call as the host sees it.
struct Call {
  Queue& queue;
  const Problem& problem;
  const EstimatorOptions& options;
  Rows rows;

  Index n_rows() const { return rows.groups.total; }
  Index n_cells() const { return problem.n_layers * problem.n_groups; }
  Index size(Index group) const { return problem.bounds[group + 1] - problem.bounds[group]; }
  Index widest() const {
    Index most = 0;
    for (Index i = 0; i < problem.n_layers; ++i) most = greater(most, problem.layers[i].width);
    return most;
  }
};

// Summarises every column, and fills in `live` and the faults that this shows. `target` starts
// with the columns of y, and may have more.
Batch summarise_batch(const Call& call, const Samples& target, const Results& results);

// Adds up what `measure(group, column)` gives for each entry of a column, piece by piece, into
// partials[piece][column]. A block takes up to 32 adjacent columns.
template <class Measure>
__global__ void measure_pieces(Batch batch, Measure measure, typename Measure::Total* partials) {
  using Total = typename Measure::Total;
  Total* totals = shared_memory<Total>();
  int across = 1;
  while (across < lesser(batch.columns.total, Index(kWarp))) across *= 2;
  const int down = kThreads / across, phase = threadIdx.x / across;
  const Index strips = ceil_div(batch.columns.total, across);
  for (Index task = blockIdx.x; task < batch.rows.pieces.total * strips; task += gridDim.x) {
    const Index column = task % strips * across + threadIdx.x % across;
    const bool inside = column < batch.columns.total;
    Total total{};
    if (inside) {
      const auto piece = batch.rows.piece(task / strips);
      const Index side = batch.columns.holding(column), own = column - batch.columns[side];
      const Samples samples = batch.sides[side];
      const auto term = measure.of(batch, piece.group, column);
      // Eight loads are in flight at a time.
      const auto add_rows = [&](auto type) {
        for (Index top = piece.first + phase; top < piece.last; top += 8 * down) {
          decltype(type) values[8];
#pragma unroll
          for (int i = 0; i < 8; ++i) {
            values[i] = samples.row<decltype(type)>(lesser(top + i * down, piece.last - 1))[own];
          }
#pragma unroll
          for (int i = 0; i < 8; ++i) {
            if (top + i * down < piece.last) total.merge(term(values[i]));
          }
        }
      };
      samples.float32 ? add_rows(float()) : add_rows(double());
    }
    totals[threadIdx.x] = total;
    for (int half = down / 2; half; half /= 2) {
      __syncthreads();
      if (phase < half) totals[threadIdx.x].merge(totals[threadIdx.x + half * across]);
    }
    if (inside && phase == 0)
      partials[task / strips * batch.columns.total + column] = totals[threadIdx.x];
    __syncthreads();
  }
}

template <class Total>
__global__ void merge_pieces(Batch batch, const Total* partials, Total* totals) {
  const Index width = batch.columns.total;
  for (Index at = first_thread(); at < batch.n_groups() * width; at += all_threads()) {
    const Index group = at / width;
    Total total{};
#pragma unroll 16
    for (Index piece = batch.rows.pieces[group]; piece < batch.rows.pieces[group + 1]; ++piece) {
      total.merge(partials[piece * width + at % width]);
    }
    totals[at] = total;
  }
}

// One Total for each group and column.
template <class Measure, class Total = typename Measure::Total>
Total* measure_columns(Queue& queue, const Batch& batch, Measure measure) {
  const Index width = batch.columns.total, n_totals = batch.rows.groups.count * width;
  Total* partials = queue.take<Total>(batch.rows.pieces.total * width);
  Total* totals = queue.take<Total>(n_totals);
  const unsigned blocks =
      blocks_for(queue.stream, batch.rows.pieces.total * ceil_div(width, kWarp), 1);
  queue.run(measure_pieces<Measure>, {blocks, kThreads, kThreads * Index(sizeof(Total))}, batch,
            measure, partials);
  queue.each(n_totals, merge_pieces<Total>, batch, partials, totals);
  return totals;
}

struct alignas(16) Keyed {
  double key;  // never NaN
  Index row;
};

// Sorts (slabs, rows) items within each group of each slab, keeping the order of ties. Both arrays
// are overwritten, and the one that holds the result is returned.
Keyed* sort_groups(const Call& call, Keyed* items, Keyed* spare, Index n_slabs);

// partners[draw - first_draw][row] is the row of y that `row` of x meets.
void pair_groups(const Call& call, Index* partners, Index first_draw, Index n_draws);

// How many draws have their shuffles made together, if each takes `bytes` a row.
inline Index draws_at_once(const Call& call, Index bytes) {
  constexpr Index kMostBytes = Index(1) << 28, kMostDraws = 63;
  const Index fit = greater(Index(1), kMostBytes / (call.n_rows() * bytes));
  return lesser(lesser(fit, kMostDraws), 1 + call.options.n_permutations);
}

// Each returns the batch that it summarised.
Batch estimate_ksg(const Call& call, const Results& results);
Batch estimate_linear(const Call& call, const Index* y_order, const Results& results);

}  // namespace ib::cuda::samples
