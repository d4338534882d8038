// A float64 table's products, computed in float32 and so twice as fast. They serve the steps whose
// result a float64 sweep then checks.
#pragma once

#include "solver/simd/table_products.hpp"

namespace ib::IB_ISA {

// With fewer rows or columns, converting the operands costs more than float32 saves.
constexpr Index kMinRoughSide = 24;
// Below this p(x) or p(y), entries that count could underflow in float32.
constexpr double kMinRoughMarginal = 1e-12;

class RoughProducts {
 public:
  explicit RoughProducts(runtime::Context& context) : context_(context), products_(context) {}

  // Whether float32 serves this table. If so, the products that follow are with it.
  bool suit(const PackedTable<double>& table) {
    if (table.loads == loads_seen_) return suits_;
    suits_ = is_large(table) && lesser(table.n_x, table.n_y) >= kMinRoughSide &&
             in_range(table.px, table.n_x) && in_range(table.py, table.n_y);
    if (suits_) table_.round(context_, table);
    loads_seen_ = table.loads;
    return suits_;
  }

  void forward(Index n, Matrix<double> a, Matrix<double> out) {
    const Matrix<float> result = room(result_, n, table_.wide_x);
    products_.forward(table_, n, narrowed(a, n, table_.n_y), result);
    convert(result, out, n, round_up(table_.n_x, kLanes<double>));
  }

  void backward(Index n, Matrix<double> a, Matrix<double> out) {
    const Matrix<float> result = room(result_, n, table_.wide_y);
    products_.backward(table_, n, narrowed(a, n, table_.n_x), result);
    convert(result, out, n, round_up(table_.n_y, kLanes<double>));
  }

 private:
  static bool in_range(Span<double> marginal, Index n) {
    for (Index i = 0; i < n; ++i) {
      if (marginal[i] > 0 && marginal[i] < kMinRoughMarginal) return false;
    }
    return true;
  }

  static Matrix<float> room(runtime::Buffer<float>& buffer, Index n, Index width) {
    // An odd number of cache lines, so that the rows fall in different cache sets.
    constexpr Index kLine = Arena::kLineBytes / sizeof(float);
    const Index stride = (ceil_div(width, kLine) | 1) * kLine;
    return {buffer.reserve(n * stride), stride};
  }

  Matrix<float> narrowed(Matrix<double> a, Index n, Index width) {
    const Matrix<float> out = room(operand_, n, width);
    convert(a, out, n, width);
    return out;
  }

  template <class From, class To>
  void convert(Matrix<From> from, Matrix<To> to, Index n, Index width) {
    for_each_row<To>(context_, n, width / 8, [=](Index row, auto&) {
      for (Index i = 0; i < width; ++i) to[row][i] = To(from[row][i]);
    });
  }

  runtime::Context& context_;
  PackedTable<float> table_;
  TableProducts<float> products_;
  runtime::Buffer<float> operand_, result_;
  Index loads_seen_ = 0;
  bool suits_ = false;
};

}  // namespace ib::IB_ISA
