// One CPU thread as a Team (see core/network_pass.hpp): SIMD lanes run across a chunk's stocks.
#pragma once

#include "core/network.hpp"
#include "runtime/buffer.hpp"
#include "simd/math.hpp"
#include "simd/tile.hpp"

namespace ib::IB_ISA::chunks {

typedef float Four __attribute__((vector_size(16), aligned(4)));

// Turns `kRows` rows by four columns. Two sets of four rows share the halves of a wider vector.
template <int kRows>
IB_INLINE void transpose_block(Matrix<const float> from, Matrix<float> to) {
  const auto row = [&](int i) { return *reinterpret_cast<const Four*>(from[i]); };
  if constexpr (kRows == 4) {
    const auto put = [&](int i, Four v) { *reinterpret_cast<Four*>(to[i]) = v; };
    const Four low01 = __builtin_shufflevector(row(0), row(1), 0, 4, 1, 5);
    const Four low23 = __builtin_shufflevector(row(2), row(3), 0, 4, 1, 5);
    const Four high01 = __builtin_shufflevector(row(0), row(1), 2, 6, 3, 7);
    const Four high23 = __builtin_shufflevector(row(2), row(3), 2, 6, 3, 7);
    put(0, __builtin_shufflevector(low01, low23, 0, 1, 4, 5));
    put(1, __builtin_shufflevector(low01, low23, 2, 3, 6, 7));
    put(2, __builtin_shufflevector(high01, high23, 0, 1, 4, 5));
    put(3, __builtin_shufflevector(high01, high23, 2, 3, 6, 7));
  } else {
    typedef float Eight __attribute__((vector_size(32), aligned(4)));
    Eight v[4], turned[4];
    for (int i = 0; i < 4; ++i)
      v[i] = __builtin_shufflevector(row(i), row(i + 4), 0, 1, 2, 3, 4, 5, 6, 7);
    for (int i = 0; i < 2; ++i) {
      turned[i] = __builtin_shufflevector(v[2 * i], v[2 * i + 1], 0, 8, 1, 9, 4, 12, 5, 13);
      turned[i + 2] = __builtin_shufflevector(v[2 * i], v[2 * i + 1], 2, 10, 3, 11, 6, 14, 7, 15);
    }
    for (int i = 0; i < 4; i += 2) {
      *reinterpret_cast<Eight*>(to[i]) =
          __builtin_shufflevector(turned[i], turned[i + 1], 0, 1, 8, 9, 4, 5, 12, 13);
      *reinterpret_cast<Eight*>(to[i + 1]) =
          __builtin_shufflevector(turned[i], turned[i + 1], 2, 3, 10, 11, 6, 7, 14, 15);
    }
  }
}

// to = from', for `from` of the given size.
template <int kRows = lesser(kLanes<float>, 8)>
void transpose(Matrix<const float> from, Matrix<float> to, int rows, int columns) {
  const int whole_rows = rows / kRows * kRows, whole_columns = columns / 4 * 4;
  for (int r = 0; r < whole_rows; r += kRows) {
    for (int c = 0; c < whole_columns; c += 4)
      transpose_block<kRows>(from.from(r, c), to.from(c, r));
    for (int c = whole_columns; c < columns; ++c) {
      for (int i = r; i < r + kRows; ++i) to[c][i] = from[i][c];
    }
  }
  if constexpr (kRows > 4) {
    transpose<4>(from.from(whole_rows), to.from(0, whole_rows), rows - whole_rows, columns);
  } else {
    for (int r = whole_rows; r < rows; ++r) {
      for (int c = 0; c < columns; ++c) to[c][r] = from[r][c];
    }
  }
}

// Memory to bring near a little at a time while products run. A month of many stocks exceeds the
// caches, and the processor's own prefetching cannot follow a product's strides.
struct Ahead {
  const float *next[2] = {}, *end[2] = {};

  IB_INLINE void fetch_some() {
    constexpr int kLine = 16, kLines = 32;
    for (int part = 0, left = kLines; part < 2; ++part) {
      for (; left && next[part] < end[part]; --left, next[part] += kLine) {
        __builtin_prefetch(next[part], 0, 2);
      }
    }
  }
};

// c = a b, or c += a b. `columns` is a whole number of vectors. Unlike product.hpp's, b is used
// once, so it is read where it lies, and a strip of it stays in cache while the rows of a pass by.
template <class T>
__attribute__((noinline)) void multiply(Matrix<const T> a, Matrix<const T> b, Matrix<T> c, int rows,
                                        int depth, int columns, bool accumulate,
                                        Ahead* ahead = nullptr) {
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

class Team {
 public:
  using Value = Vector<float>;
  static constexpr int kLanes = 1, kWidth = IB_ISA::kLanes<float>;

  static constexpr int rank() { return 0; }
  static constexpr int size() { return 1; }
  static constexpr int group() { return 0; }
  static constexpr int groups() { return 1; }
  static constexpr int lane() { return 0; }
  static void sync() {}
  static float sum(float value) { return value; }
  static int width(int stocks) { return int(round_up(stocks, kWidth)); }

  IB_INLINE static Value load(const float* from) { return IB_ISA::load(from); }
  IB_INLINE static void store(float* to, Value value) { IB_ISA::store(to, value); }
  IB_INLINE static Value exp(Value value) { return IB_ISA::exp(value); }
  // Stores that miss the cache cost nothing while a product runs.
  static Matrix<float> staging(Matrix<float>, Matrix<float> destination) { return destination; }
  static Matrix<const float> fetch(Matrix<const float> from, Matrix<float>, int) { return from; }
  void expect(const float* from, Index size) const {
    ahead_ = {{ahead_.next[1], from}, {ahead_.end[1], from + size}};
  }

  static constexpr auto transpose = chunks::transpose<>;

  IB_INLINE static void add(float* total, Value value) {
    struct Quarters {
      Four part[kWidth / 4];
    };
    const auto quarters = bit_cast<Quarters>(value);
    Four four = quarters.part[0];
    for (int i = 1; i < kWidth / 4; ++i) four += quarters.part[i];
    four += __builtin_shufflevector(four, four, 2, 3, 2, 3);
    *total += four[0] + four[1];
  }

  // A transposed matrix is turned once and kept, so a team serves one phase only.
  void product(network::Weights weights, int rows, int depth, Matrix<const float> x,
               Matrix<float> out, int width) const {
    Matrix<const float> left{weights.data, weights.row_step};
    if (weights.depth_step != 1) {
      const Matrix<float> turned{buffers().weights.reserve(Index(rows) * depth), depth};
      if (turned_ != left.data) transpose({left.data, weights.depth_step}, turned, depth, rows);
      turned_ = left.data;
      left = {turned.data, depth};
    }
    multiply(left, x, out, rows, depth, width, false, &ahead_);
  }

  void add_outer(Matrix<const float> x, int rows, Matrix<const float> y, int columns,
                 Matrix<float> total, int width) const {
    const int padded = int(round_up(columns, kWidth));
    float* memory = buffers().outer.reserve(Index(network::kChunk + rows) * padded);
    const Matrix<float> turned{memory, padded}, sums = turned.from(network::kChunk);
    for (int n = 1; padded != columns && n <= width; ++n) store(turned[n] - kWidth, Value{});
    transpose(y, turned, columns, width);
    if (padded == columns)
      return multiply(x, {memory, padded}, total, rows, width, padded, true, &ahead_);
    multiply(x, {memory, padded}, sums, rows, width, padded, false, &ahead_);
    for (int row = 0; row < rows; ++row) {
      for (int c = 0; c < columns; ++c) total[row][c] += sums[row][c];
    }
  }

 private:
  struct Buffers {
    runtime::Buffer<float> weights, outer;
  };
  static Buffers& buffers() {
    thread_local Buffers kept;
    return kept;
  }
  mutable Ahead ahead_;
  mutable const float* turned_ = nullptr;
};

}  // namespace ib::IB_ISA::chunks
