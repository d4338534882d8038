// The CPU's Block (see pricing/network_pass.hpp): one thread, whose SIMD lanes run across stocks.
#pragma once

#include "common/cpu/buffer.hpp"
#include "common/simd/math.hpp"
#include "common/simd/product.hpp"
#include "common/simd/transpose.hpp"
#include "pricing/network_layout.hpp"

namespace ib::IB_ISA {

class CpuBlock {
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
  // A product hides the cache misses of its stores, so it writes straight to the destination.
  static Matrix<float> staging(Matrix<float>, Matrix<float> destination) { return destination; }
  static Matrix<const float> fetch(Matrix<const float> from, Matrix<float>, int) { return from; }
  void prefetch(const float* from, Index size) const {
    ahead_ = {{ahead_.next[1], from}, {ahead_.end[1], from + size}};
  }

  static constexpr auto transpose = IB_ISA::transpose<>;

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

  // The last transpose of weights is cached, so a CpuBlock must not outlive its phase.
  void product(network::Weights weights, int rows, int depth, Matrix<const float> x,
               Matrix<float> out, int width) const {
    Matrix<const float> left{weights.data, weights.row_step};
    if (weights.depth_step != 1) {
      const Matrix<float> transposed{buffers().weights.reserve(Index(rows) * depth), depth};
      if (transposed_from_ != left.data)
        transpose({left.data, weights.depth_step}, transposed, depth, rows);
      transposed_from_ = left.data;
      left = {transposed.data, depth};
    }
    multiply(left, x, out, rows, depth, width, /*accumulate=*/false, &ahead_);
  }

  void add_outer(Matrix<const float> x, int rows, Matrix<const float> y, int columns,
                 Matrix<float> total, int width) const {
    const int padded = int(round_up(columns, kWidth));
    float* memory = buffers().outer.reserve(Index(network::kChunk + rows) * padded);
    const Matrix<float> transposed{memory, padded}, sums = transposed.from(network::kChunk);
    for (int n = 1; padded != columns && n <= width; ++n) store(transposed[n] - kWidth, Value{});
    transpose(y, transposed, columns, width);
    if (padded == columns)
      return multiply(x, {memory, padded}, total, rows, width, padded, /*accumulate=*/true,
                      &ahead_);
    multiply(x, {memory, padded}, sums, rows, width, padded, /*accumulate=*/false, &ahead_);
    for (int row = 0; row < rows; ++row) {
      for (int c = 0; c < columns; ++c) total[row][c] += sums[row][c];
    }
  }

 private:
  struct Buffers {
    runtime::Buffer<float> weights, outer;
  };
  static Buffers& buffers() {
    thread_local Buffers per_thread;
    return per_thread;
  }
  mutable Prefetcher ahead_;
  mutable const float* transposed_from_ = nullptr;
};

}  // namespace ib::IB_ISA
