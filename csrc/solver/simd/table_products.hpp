// A table's two matrix products (`forward` and `backward` in solver/team.hpp), on the thread pool.
#pragma once

#include "solver/simd/lanes.hpp"
#include "solver/simd/packed_table.hpp"

namespace ib::IB_ISA {

// Rows of the table that go through product, softmax and product together, while in cache.
constexpr Index kBlockRows = 128;

// How many tasks the forward product and the softmax of n clusters are worth.
template <class T>
Index encoding_tasks(const PackedTable<T>& table, Index n) {
  constexpr Index kProductsPerExp = 16;  // what an exp costs, in multiply-adds
  const Index each = (table.sparse ? 0 : table.n_y) + kProductsPerExp;
  return greater(n, Index(kTileRows)) * table.n_x * each / tuning::kTaskProducts;
}

// A tall table is cut into slabs of rows, each with its own part of the backward product.
template <class T>
Index count_slabs(const PackedTable<T>& table, Index n) {
  if (table.n_x < 4 * greater(table.n_y, kBlockRows)) return 1;
  const Index by_shape = table.n_x / (2 * greater(table.n_y, kBlockRows));
  return task_count(lesser(by_shape, encoding_tasks(table, n)) / 2 * 2, kMaxSlabs);
}

template <class T>
class TableProducts {
 public:
  explicit TableProducts(runtime::Context& context) : context_(context) {}

  void forward(const PackedTable<T>& table, Index n, Matrix<T> a, Matrix<T> out) {
    if (table.sparse) return multiply(context_, a, n, table.sparse_conditional, out, scratch_);
    multiply(context_, a, n, table.conditional, out);
  }

  void backward(const PackedTable<T>& table, Index n, Matrix<T> a, Matrix<T> out) {
    if (table.sparse) return multiply(context_, a, n, table.sparse_joint, out, scratch_);
    const Index slabs = count_slabs(table, n);
    if (slabs == 1) return multiply(context_, a, n, table.joint, out);
    sum_over_slabs(table, n, slabs, out, [&](Index, Range rows, Matrix<T> partial) {
      multiply<T>(a, n, table.joint, {rows.begin, lesser(rows.end, table.n_x)}, {0, table.wide_y},
                  partial, /*accumulate=*/false);
    });
  }

  // Sets `out` to the sum of the n by Y matrices that body(slab, rows, partial) writes.
  template <class Body>
  void sum_over_slabs(const PackedTable<T>& table, Index n, Index slabs, Matrix<T> out,
                      const Body& body) {
    const Index width = table.wide_y;
    const Matrix<T> partials{scratch_.reserve(slabs * n * width), width};
    runtime::parallel_for(context_, slabs, [&](Index slab, int) {
      body(slab, piece(table.wide_x, slabs, slab, Panels<T>::kWidth), partials.from(slab * n));
    });
    for_each_row<T>(context_, n, slabs * width / 8, [&](Index z, auto&) {
      for (Index y = 0; y < width; y += kLanes<T>) {
        Vector<T> sum{};
        for (Index slab = 0; slab < slabs; ++slab) sum += load(partials[slab * n + z] + y);
        store(out[z] + y, sum);
      }
    });
  }

 private:
  runtime::Context& context_;
  runtime::Buffer<T> scratch_;
};

}  // namespace ib::IB_ISA
