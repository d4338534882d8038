// Matrix products against an operand that is laid out once and used many times.
#pragma once

#include "common/cpu/buffer.hpp"
#include "common/cpu/partition.hpp"
#include "common/cpu/thread_pool.hpp"
#include "common/cpu/tuning.hpp"
#include "common/simd/tile.hpp"

namespace ib::IB_ISA {

// A depth by columns matrix, in panels one tile wide. `columns` is a whole number of vectors.
template <class T>
class Panels {
 public:
  static constexpr Index kWidth = kTileColumns<T>;

  void shape(Index depth, Index columns) {
    depth_ = depth;
    columns_ = columns;
    stride_ = (depth | 1) * kWidth;  // odd, so that the panels fall in different cache sets
    memory_.reserve(ceil_div(columns, kWidth) * stride_);
  }
  Index depth() const { return depth_; }
  Index columns() const { return columns_; }
  // The panel that holds this column.
  Matrix<T> panel(Index column) const {
    return {memory_.data() + column / kWidth * stride_, kWidth};
  }
  IB_INLINE Vector<T> vector(Index k, Index column) const {
    return load(panel(column)[k] + column % kWidth);
  }

  // Fills whole panels over `range` with entry(k, column), and with zeros past `used` columns.
  template <class Entry>
  void fill(Range range, Range depth, Index used, const Entry& entry) {
    for (Index first = range.begin; first < range.end; first += kWidth) {
      const Matrix<T> out = panel(first);
      for (Index k = depth.begin; k < depth.end; ++k) {
        T* __restrict const to = out[k];
        if (first + kWidth <= used) {
          for (Index j = 0; j < kWidth; ++j) to[j] = entry(k, first + j);
        } else {
          for (Index j = 0; j < kWidth; ++j) to[j] = first + j < used ? entry(k, first + j) : T(0);
        }
      }
    }
  }

 private:
  runtime::Buffer<T> memory_;
  Index depth_ = 0, columns_ = 0, stride_ = 0;
};

// c[rows, columns] = (or +=) a[rows, depth] b[depth, columns], on this thread. The first column
// of c is column `origin` of b.
template <class T>
__attribute__((noinline)) void multiply(Matrix<T> a, Index rows, const Panels<T>& b, Range depth,
                                        Range columns, Matrix<T> c, bool accumulate,
                                        Index origin = 0) {
  const RowTiles tiles(rows);
  const Index steps = ceil_div(depth.size(), tuning::kDepth);
  const Index step = steps > 1 ? ceil_div(depth.size(), steps) : depth.size();
  for (Index left = columns.begin; left < columns.end; left += tuning::kColumns) {
    const Index right = lesser(left + tuning::kColumns, columns.end);
    for (Index k = depth.begin; k < depth.end; k += step) {
      const Index length = lesser(step, depth.end - k);
      for (Index tile = 0, row = 0; tile < tiles.count; ++tile) {
        const Index count = tiles.height(tile);
        for (Index column = left; column < right; column += Panels<T>::kWidth) {
          multiply_tile<T>(count, (right - column) / kLanes<T>, a.from(row, k),
                           b.panel(column).from(k), c.from(row, column - origin), length,
                           accumulate || k > depth.begin);
        }
        row += count;
      }
    }
  }
}

// c = a b, on the pool.
template <class T>
void multiply(runtime::Context& context, Matrix<T> a, Index rows, const Panels<T>& b, Matrix<T> c) {
  const Index columns = b.columns();
  // A product with few rows is bound by reading b, and costs as much as one with a full tile.
  const Index wanted =
      greater(rows, Index(kTileRows)) * columns * b.depth() / tuning::kTaskProducts;
  if (wanted < 2)
    return multiply(a, rows, b, {0, b.depth()}, {0, columns}, c, /*accumulate=*/false);
  const Index across = task_count(lesser(wanted, ceil_div(columns, Panels<T>::kWidth)),
                                  round_up(ceil_div(columns, tuning::kColumns), 2));
  // Where the columns already give many tasks, each takes more rows and so reuses b for longer.
  constexpr Index kManyTasks = 8, kTallRows = 192, kShortRows = 48;
  const Index task_rows = across >= kManyTasks ? kTallRows : kShortRows;
  const Index down = task_count(wanted / across, rows / task_rows);
  runtime::parallel_for(context, across * down, [&](Index task, int) {
    const Range part = piece(rows, down, task % down, kTileRows);
    multiply(a.from(part.begin), part.size(), b, {0, b.depth()},
             piece(columns, across, task / down, Panels<T>::kWidth), c.from(part.begin),
             /*accumulate=*/false);
  });
}

}  // namespace ib::IB_ISA
