// Matrix products on one thread, of operands that are used once and so are not worth packing.
#pragma once

#include "common/simd/tile.hpp"

namespace ib::IB_ISA {

// Two ranges of memory to prefetch, a little before each tile, for the products that come next. The
// processor's own prefetching cannot follow a product's strides.
struct Prefetcher {
  const float *next[2] = {}, *end[2] = {};

  IB_INLINE void fetch_some() {
    constexpr int kLine = 16, kLines = 32;  // floats in a cache line, and lines in one call
    for (int part = 0, left = kLines; part < 2; ++part) {
      for (; left && next[part] < end[part]; --left, next[part] += kLine) {
        __builtin_prefetch(next[part], /*write=*/0, /*locality=*/2);
      }
    }
  }
};

// c = a b, or c += a b. `columns` is a whole number of vectors. b is read in place, a strip at a
// time, which stays in cache for all the rows of a.
template <class T>
__attribute__((noinline)) void multiply(Matrix<const T> a, Matrix<const T> b, Matrix<T> c, int rows,
                                        int depth, int columns, bool accumulate,
                                        Prefetcher* ahead = nullptr) {
  const Matrix<T> left{const_cast<T*>(a.data), a.stride}, right{const_cast<T*>(b.data), b.stride};
  const RowTiles tiles(rows);
  for (int column = 0; column < columns; column += kTileColumns<T>) {
    const int vectors = lesser(kTileVectors, (columns - column) / kLanes<T>);
    for (Index tile = 0, row = 0; tile < tiles.count; row += tiles.height(tile++)) {
      if (ahead) ahead->fetch_some();
      multiply_tile<T>(tiles.height(tile), vectors, left.from(row), right.from(0, column),
                       c.from(row, column), depth, accumulate);
    }
  }
}

}  // namespace ib::IB_ISA
