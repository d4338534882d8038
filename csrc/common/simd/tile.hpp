// The register tile of a matrix product: scalars of A are broadcast against vectors of B.
#pragma once

#include "common/simd/vector.hpp"

namespace ib::IB_ISA {

// Accumulators fill three quarters of the registers.
constexpr int kTileRows = 6, kTileVectors = kRegisters / 8;
template <class T>
constexpr int kTileColumns = kTileVectors* kLanes<T>;

// Rows shared out evenly among tiles. Seven rows become four and three, not six and one, because a
// tile of one row cannot hide the latency of its sums.
struct RowTiles {
  Index count, least, taller;

  IB_INLINE explicit RowTiles(Index rows)
      : count(ceil_div(rows, kTileRows)),
        least(count ? rows / count : 0),
        taller(rows - count * least) {}
  IB_INLINE Index height(Index tile) const { return least + (tile < taller); }
};

// c = a b (or c += a b), for `Rows` rows of a and `Vectors` vectors' width of b.
template <class T, int Rows, int Vectors>
IB_INLINE void multiply_tile(Matrix<T> a, Matrix<T> b, Matrix<T> c, Index depth, bool accumulate) {
  Vector<T> sums[Rows][Vectors] = {};
#pragma GCC unroll 2
  for (Index k = 0; k < depth; ++k) {
    Vector<T> right[Vectors];
    for (int v = 0; v < Vectors; ++v) right[v] = load(b[k] + v * kLanes<T>);
    for (int row = 0; row < Rows; ++row) {
      const Vector<T> left = splat(a[row][k]);
      for (int v = 0; v < Vectors; ++v) sums[row][v] += left * right[v];
    }
  }
#pragma GCC unroll 8
  for (int row = 0; row < Rows; ++row) {
#pragma GCC unroll 8
    for (int v = 0; v < Vectors; ++v) {
      T* out = c[row] + v * kLanes<T>;
      store(out, accumulate ? load(out) + sums[row][v] : sums[row][v]);
    }
  }
}

// The same for any tile up to the full size.
template <class T, int Rows = kTileRows, int Vectors = kTileVectors>
IB_INLINE void multiply_tile(Index rows, Index vectors, Matrix<T> a, Matrix<T> b, Matrix<T> c,
                             Index depth, bool accumulate) {
  if constexpr (Rows > 1 && Vectors == kTileVectors) {
    if (rows < Rows) return multiply_tile<T, Rows - 1>(rows, vectors, a, b, c, depth, accumulate);
  }
  if constexpr (Vectors > 1) {
    if (vectors < Vectors) {
      return multiply_tile<T, Rows, Vectors - 1>(rows, vectors, a, b, c, depth, accumulate);
    }
  }
  multiply_tile<T, Rows, Vectors>(a, b, c, depth, accumulate);
}

}  // namespace ib::IB_ISA
