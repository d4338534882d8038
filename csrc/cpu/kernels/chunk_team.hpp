// One CPU thread as a Team (see core/network_pass.hpp): SIMD lanes run across a chunk's stocks.
#pragma once

#include "core/network.hpp"
#include "runtime/buffer.hpp"
#include "simd/math.hpp"
#include "simd/tile.hpp"

namespace ib::IB_ISA::chunks {

typedef float Four __attribute__((vector_size(16), aligned(4)));

// to = from', for `from` of the given size.
inline void transpose(Matrix<const float> from, Matrix<float> to, int rows, int columns) {
  const int whole_rows = rows / 4 * 4, whole_columns = columns / 4 * 4;
  for (int r = 0; r < whole_rows; r += 4) {
    for (int c = 0; c < whole_columns; c += 4) {
      const auto row = [&](int i) { return *reinterpret_cast<const Four*>(from[r + i] + c); };
      const auto put = [&](int i, Four v) { *reinterpret_cast<Four*>(to[c + i] + r) = v; };
      const Four low01 = __builtin_shufflevector(row(0), row(1), 0, 4, 1, 5);
      const Four low23 = __builtin_shufflevector(row(2), row(3), 0, 4, 1, 5);
      const Four high01 = __builtin_shufflevector(row(0), row(1), 2, 6, 3, 7);
      const Four high23 = __builtin_shufflevector(row(2), row(3), 2, 6, 3, 7);
      put(0, __builtin_shufflevector(low01, low23, 0, 1, 4, 5));
      put(1, __builtin_shufflevector(low01, low23, 2, 3, 6, 7));
      put(2, __builtin_shufflevector(high01, high23, 0, 1, 4, 5));
      put(3, __builtin_shufflevector(high01, high23, 2, 3, 6, 7));
    }
    for (int c = whole_columns; c < columns; ++c) {
      for (int i = r; i < r + 4; ++i) to[c][i] = from[i][c];
    }
  }
  for (int r = whole_rows; r < rows; ++r) {
    for (int c = 0; c < columns; ++c) to[c][r] = from[r][c];
  }
}

// c = a b, or c += a b. `columns` is a whole number of vectors. Rows are shared out evenly among
// the tiles, as a short one would wait on the latency of its few sums.
__attribute__((noinline)) inline void multiply(Matrix<const float> a, Matrix<const float> b,
                                               Matrix<float> c, int rows, int depth, int columns,
                                               bool accumulate) {
  const Matrix<float> left{const_cast<float*>(a.data), a.stride};
  const Matrix<float> right{const_cast<float*>(b.data), b.stride};
  const int tiles = int(ceil_div(rows, kTileRows)), each = rows / tiles, taller = rows % tiles;
  for (int column = 0; column < columns; column += kTileColumns<float>) {
    const int vectors = lesser(kTileVectors, (columns - column) / kLanes<float>);
    for (int tile = 0, row = 0; tile < tiles; ++tile) {
      const int height = each + (tile < taller);
      multiply_tile<float>(height, vectors, left.from(row), right.from(0, column),
                           c.from(row, column), depth, accumulate);
      row += height;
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

  static constexpr auto transpose = chunks::transpose;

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
    multiply(left, x, out, rows, depth, width, false);
  }

  void add_outer(Matrix<const float> x, int rows, Matrix<const float> y, int columns,
                 Matrix<float> total, int width) const {
    const int padded = int(round_up(columns, kWidth));
    float* memory = buffers().outer.reserve(Index(network::kChunk + rows) * padded);
    const Matrix<float> turned{memory, padded}, sums = turned.from(network::kChunk);
    for (int n = 1; padded != columns && n <= width; ++n) store(turned[n] - kWidth, Value{});
    transpose(y, turned, columns, width);
    if (padded == columns) return multiply(x, {memory, padded}, total, rows, width, padded, true);
    multiply(x, {memory, padded}, sums, rows, width, padded, false);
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
  mutable const float* turned_ = nullptr;
};

}  // namespace ib::IB_ISA::chunks
