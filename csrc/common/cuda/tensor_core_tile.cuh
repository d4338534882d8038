// A warp's tile of a matrix product, on the tensor cores.
//
// Operands go from memory, global or shared, straight to registers, so warps need no barrier and
// any number of them can share a product. Lane (g, t) = (lane / 4, lane % 4) takes depths 2t and
// 2t + 1 of every eight, which is one wide load. Depths and strides are multiples of
// kTensorCorePadding.
#pragma once

#include <type_traits>

#include "common/cuda/reduce.cuh"
#include "common/cuda/stream.hpp"

namespace ib::cuda {

template <class T>
struct alignas(2 * sizeof(T)) Pair {
  T first, second;
};

template <class T>
__device__ __forceinline__ Pair<T>& pair_at(T* address) {
  return *reinterpret_cast<Pair<T>*>(address);
}

__device__ __forceinline__ int tile_row() { return threadIdx.x % kWarp / 4; }
__device__ __forceinline__ int tile_column() { return threadIdx.x % 4 * 2; }

// The right operand, with one row of depths for each of its `count` columns.
template <class T>
struct ByRows {
  Matrix<T> matrix;
  Index count;

  __device__ T* start(Index column) const {
    return matrix[lesser(column + tile_row(), count - 1)] + tile_column();
  }
  __device__ Pair<T> load(T* start, Index depth) const { return pair_at(start + depth); }
};

// The right operand, with a row of `count` columns and a weight for each depth. A tile reads on
// past the last column, so three times kTensorCorePadding readable entries must follow the matrix.
template <class T>
struct ByColumns {
  Matrix<T> matrix;
  Index count;
  T* weight;

  __device__ T* start(Index column) const { return matrix[tile_column()] + column + tile_row(); }
  __device__ Pair<T> load(T* start, Index depth) const {
    const T* at = start + depth * matrix.stride;
    return {at[0], at[matrix.stride]};
  }
};

// How a tile hides the wait for its operands: not at all, by asking for several steps' at once,
// or by asking for the next step's first.
enum class Loading { plain, batched, ahead };

// 16 kDown rows by 8 kAcross columns. Sums past the operands' ends mean nothing.
template <class T, int kDown, int kAcross>
struct Tile {
  static constexpr int kRows = 16 * kDown, kColumns = 8 * kAcross;

  T sums[kDown][kAcross][4] = {};

  // Adds the product of `rows` rows of `left` and the columns of `right` from `column` on.
  template <Loading kLoading, class Right>
  __device__ __forceinline__ void add(Matrix<T> left, Index rows, const Right& right, Index column,
                                      Index begin, Index end) {
    T *a[2 * kDown], *b[kAcross];
#pragma unroll
    for (int i = 0; i < 2 * kDown; ++i)
      a[i] = left[lesser<Index>(8 * i + tile_row(), rows - 1)] + tile_column();
#pragma unroll
    for (int j = 0; j < kAcross; ++j) b[j] = right.start(column + 8 * j);
    const auto load = [&](Index depth) {
      Operands step;
#pragma unroll
      for (int i = 0; i < 2 * kDown; ++i) step.down[i] = pair_at(a[i] + depth);
#pragma unroll
      for (int j = 0; j < kAcross; ++j) step.across[j] = right.load(b[j], depth);
      if constexpr (std::is_same_v<Right, ByColumns<T>>) {
        step.scale = pair_at(right.weight + tile_column() + depth);
      } else if constexpr (kAcross > 1 && sizeof(T) == 8) {
        // gridDim.z is 1, which the compiler cannot know. Multiplying by it puts the operands in
        // the registers that the instruction needs once; otherwise they are copied for each column.
        step.scale.first = step.scale.second = gridDim.z;
      }
      return step;
    };
    Index depth = begin;
    if constexpr (kLoading == Loading::ahead) {
      if (begin >= end) return;
      Operands next = load(depth);
#pragma unroll 2
      for (; depth < end; depth += kTensorCorePadding) {
        const Operands step = next;
        next = load(lesser(depth + kTensorCorePadding, end - kTensorCorePadding));
        add(step);
      }
    } else {
      constexpr int kBatch = kAcross == 1 ? 4 : 2;
#pragma unroll 1
      for (; kLoading == Loading::batched && depth + kBatch * kTensorCorePadding <= end;
           depth += kBatch * kTensorCorePadding) {
        Operands steps[kBatch];
#pragma unroll
        for (int i = 0; i < kBatch; ++i) steps[i] = load(depth + i * kTensorCorePadding);
#pragma unroll
        for (int i = 0; i < kBatch; ++i) add(steps[i]);
      }
#pragma unroll 1
      for (; depth < end; depth += kTensorCorePadding) add(load(depth));
    }
  }

  // Calls visit(row, column, value, next column's value) for this lane's part of the tile.
  template <class Visit>
  __device__ __forceinline__ void each_pair(const Visit& visit) {
#pragma unroll
    for (int i = 0; i < 2 * kDown; ++i) {
#pragma unroll
      for (int j = 0; j < kAcross; ++j) {
        T* const pair = sums[i / 2][j] + i % 2 * 2;
        visit(8 * i + tile_row(), 8 * j + tile_column(), pair[0], pair[1]);
      }
    }
  }

  // Writes `rows` by `columns` sums, and zeros from there to the end of the padding.
  __device__ __forceinline__ void store(Matrix<T> out, Index rows, Index columns) {
    each_pair([&](int row, int column, T first, T second) {
      if (row < rows && column - tile_column() < columns)
        pair_at(out[row] + column) = {column < columns ? first : 0,
                                      column + 1 < columns ? second : 0};
    });
  }

 private:
  struct Operands {
    Pair<T> down[2 * kDown], across[kAcross], scale{1, 1};
  };

  __device__ __forceinline__ void add(const Operands& step) {
#pragma unroll
    for (int i = 0; i < kDown; ++i) {
      const Pair<T> upper = step.down[2 * i], lower = step.down[2 * i + 1], scale = step.scale;
      const T down[4] = {upper.first * scale.first, lower.first * scale.first,
                         upper.second * scale.second, lower.second * scale.second};
#pragma unroll
      for (int j = 0; j < kAcross; ++j)
        warp_product(sums[i][j], down, {step.across[j].first, step.across[j].second});
    }
  }
};

// A tile's (row, column), in an order that keeps neighbouring warps on the same operands.
__device__ __forceinline__ Pair<unsigned> tile_place(unsigned tile, unsigned down,
                                                     unsigned across) {
  constexpr unsigned kBand = 4;
  if (down == 1) return {0, tile};
  const unsigned top = tile / (kBand * across) * kBand, height = lesser(kBand, down - top);
  tile -= top * across;
  return {top + tile % height, tile / height};
}

}  // namespace ib::cuda
