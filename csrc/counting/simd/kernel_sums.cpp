// The loops of counting/cpu/kernel_sums.hpp. Each pair of blocks of rows is visited once, and no
// matrix of distances is stored.
//
// Distances come from differences. A matrix product would need half the operations, but loses the
// distances between close rows to rounding, and with a small σ only those count. A sum of squares
// also only grows, so a tile of distant rows can be left after a few of its columns.
#include "counting/cpu/kernel_sums.hpp"

#include <limits>

#include "common/simd/math.hpp"
#include "common/simd/packed_product.hpp"

namespace ib::IB_ISA {
namespace {

constexpr Index kBlockRows = 128;
// The distances of this many rows from one panel stay in registers.
constexpr int kRows = 4;
// Columns between looks at whether a tile is already too distant to count.
constexpr Index kColumnsPerLook = 32;

template <class T>
class BlockPairs {
 public:
  BlockPairs(runtime::Context& context, const KernelSumsJob<T>& job)
      : job_(job), scale_(T(-1 / (8 * job.sigma * job.sigma))) {
    // Even n weights beyond this squared distance are lost in rounding, beside a row's own 1.
    far_ = T(__builtin_log(std::numeric_limits<T>::epsilon() / double(job.n)) / scale_);
    const Index padded = round_up(job.n, kWidth);
    classes_.reserve(padded);
    for (Index i = 0; i < padded; ++i) classes_[i] = i < job.n ? T(job.classes[i]) : T(-1);
    // The padding lies at infinity, where it has no weight.
    const auto entry = [&](Index k, Index i) {
      return i < job.n ? job.points[i * job.d + k] : T(kInfinity);
    };
    panels_.shape(job.d, padded);
    runtime::parallel_for(context, n_blocks(), [&](Index block, int) {
      panels_.fill(rows_of(block), {0, job.d}, padded, entry);
    });
  }

  Index n_blocks() const { return ceil_div(job_.n, kBlockRows); }

  // Adds the weights between two blocks to the first's rows of `first_sums`, and to the second's
  // rows of `second_sums`. A block that is paired with itself adds only to `first_sums`.
  void add(Index first, Index second, Matrix<double> first_sums, Matrix<double> second_sums) const {
    const Range rows = rows_of(first), columns = rows_of(second);
    V by_row[kBlockRows][kKernelSums] = {};
    for (Index column = columns.begin; column < columns.end; column += kWidth) {
      V by_column[kTileVectors][kKernelSums] = {};
      for (Index row = rows.begin; row < rows.end; row += kRows) {
        add_tile(row, column, &by_row[row - rows.begin], by_column);
      }
      if (first == second) continue;
      for (Index j = 0; j < lesser(kWidth, columns.end - column); ++j) {
        for (int sum = 0; sum < kKernelSums; ++sum) {
          second_sums[sum][column + j] += by_column[j / kLanes<T>][sum][j % kLanes<T>];
        }
      }
    }
    for (Index row = rows.begin; row < rows.end; ++row) {
      for (int sum = 0; sum < kKernelSums; ++sum) {
        first_sums[sum][row] += sum_lanes(by_row[row - rows.begin][sum]);
      }
    }
  }

 private:
  using V = Vector<T>;
  using Sums = V[kKernelSums];
  static constexpr Index kWidth = Panels<T>::kWidth;
  static_assert(kBlockRows % kWidth == 0 && kBlockRows % kRows == 0);

  Range rows_of(Index block) const {
    return {block * kBlockRows, lesser((block + 1) * kBlockRows, job_.n)};
  }

  IB_INLINE bool are_all_far(const V (&squares)[kRows][kTileVectors]) const {
    V least = squares[0][0];
    for (int r = 0; r < kRows; ++r) {
      for (int v = 0; v < kTileVectors; ++v) least = lesser(least, squares[r][v]);
    }
    return sum_lanes(least < far_) == 0;
  }

  // Adds the weights between kRows rows from `row` on and the panel that starts at `column`.
  IB_INLINE void add_tile(Index row, Index column, Sums* __restrict by_row,
                          Sums* __restrict by_column) const {
    const T* points[kRows];
    for (int r = 0; r < kRows; ++r) points[r] = job_.points + lesser(row + r, job_.n - 1) * job_.d;
    const Matrix<T> panel = panels_.panel(column);
    V squares[kRows][kTileVectors] = {};
    for (Index start = 0; start < job_.d; start += kColumnsPerLook) {
      const Index end = lesser(start + kColumnsPerLook, job_.d);
      for (Index k = start; k < end; ++k) {
        for (int r = 0; r < kRows; ++r) {
          for (int v = 0; v < kTileVectors; ++v) {
            const V difference = load(panel[k] + v * kLanes<T>) - points[r][k];
            squares[r][v] += difference * difference;
          }
        }
      }
      if (are_all_far(squares)) return;
    }
#pragma GCC unroll 4
    for (int r = 0; r < kRows; ++r) {
      if (row + r >= job_.n) break;
#pragma GCC unroll 4
      for (int v = 0; v < kTileVectors; ++v) {
        const V wide = exp(squares[r][v] * scale_);
        const V narrow = (wide * wide) * (wide * wide);
        const auto same_class = load(&classes_[column + v * kLanes<T>]) == classes_[row + r];
        const Sums weights = {wide, narrow, same_class ? wide : V{}, same_class ? narrow : V{}};
        for (int sum = 0; sum < kKernelSums; ++sum) {
          by_row[r][sum] += weights[sum];
          by_column[v][sum] += weights[sum];
        }
      }
    }
  }

  const KernelSumsJob<T>& job_;
  T scale_, far_;
  runtime::Buffer<T> classes_;
  Panels<T> panels_;
};

}  // namespace

template <class T>
void kernel_sums(runtime::Context& context, const KernelSumsJob<T>& job) {
  const runtime::FlushSubnormals flush;
  const BlockPairs<T> pairs(context, job);
  const Index size = kKernelSums * job.n, blocks = pairs.n_blocks();
  const runtime::Buffer<double> second_sums(size);
  for (Index i = 0; i < size; ++i) job.sums[i] = second_sums[i] = 0;
  // Each round pairs every block with the one `offset` after it, in a ring. A block is then first
  // in one task and second in one, so no two tasks add to the same sum.
  for (Index offset = 0; 2 * offset <= blocks; ++offset) {
    const Index n_pairs = 2 * offset == blocks ? blocks / 2 : blocks;
    runtime::parallel_for(context, n_pairs, [&](Index first, int) {
      pairs.add(first, (first + offset) % blocks, {job.sums, job.n}, {second_sums.data(), job.n});
    });
  }
  for (Index i = 0; i < size; ++i) job.sums[i] += second_sums[i];
}

template void kernel_sums(runtime::Context&, const KernelSumsJob<float>&);
template void kernel_sums(runtime::Context&, const KernelSumsJob<double>&);

}  // namespace ib::IB_ISA
