// Sums each column and its products with the features of y, from dense or from sparse storage.
#include "information/cpu/linear_by_column.hpp"

#include "information/cpu/linear_solve.hpp"
#include "information/cpu/moments.hpp"

namespace ib::mi {
namespace {

using runtime::Buffer;

constexpr Index kBlock = 512;  // columns whose sums stay in the cache together
constexpr Index kEntriesPerTask = 1 << 18, kSparseColumnsPerTask = 32;

// Some adjacent columns. Their sums are laid out as solve_columns takes them.
struct ColumnBlock {
  const Group& group;
  const Features& features;
  Index first, width;
  Index q = features.width, stride = q + width, size = (q + 2) * stride;

  Buffer<double> dense_sums() const {
    Samples block = group.problem.matrix->column(first);
    block.width = width;
    const Columns x(group.context, block, group.n());
    if (!x.finite) std::fill_n(group.results.status + first, width, Status::x_not_finite);
    std::vector<double> gains(width), offsets(width);
    for (Index c = 0; c < x.width(); ++c) {
      const Centring centre = Centring::of(x.summaries[c]);
      gains[x.live[c]] = centre.gain;
      offsets[x.live[c]] = centre.offset;
      group.results.live[first + x.live[c]] = 1;
    }
    const Centred centred{block, width, nullptr, gains.data(), offsets.data(), nullptr};
    const RowChunks chunks(x.n, greater(4 * q, kEntriesPerTask / (width + 8)));
    return sum_chunks(group.context, chunks, size, [&](Index row, Index last, double* part) {
      IB_DISPATCH(add_column_products)(centred, features.values, q, row, last, {part + q, stride});
    });
  }

  Buffer<double> sparse_sums() const {
    Buffer<double> memory(size);
    std::fill_n(memory.data(), size, 0.0);
    RowChunks(width, kSparseColumnsPerTask).run(group.context, [&](Index, Index c, Index last) {
      for (; c < last; ++c) add_sparse(first + c, {&memory[q + c], stride});
    });
    return memory;
  }

  void add_sparse(Index column, Matrix<double> sums) const {
    const SparsePattern& sparse = *group.problem.sparse;
    const Samples& entries = *group.problem.matrix;
    const Index start = sparse.starts[column], end = sparse.starts[column + 1];
    const Index zeros = group.n() - (end - start);
    const double weight = 0.5 / group.n();
    Summary summary;
    if (zeros) summary.merge({0, 0, 0});
    for (Index i = start; i < end; ++i) {
      const double value = entries.at(i, 0);
      summary.merge({value, value, value * weight});
    }
    if (!summary.live()) return;
    group.results.live[column] = 1;
    // The features are centred, so a shift of x leaves the products unchanged. Shifting its zeros
    // back to 0 lets the sums skip them.
    const Centring centre = Centring::of(summary);
    const double zero = zeros ? centre(0) : 0;
    double sum = zeros * zero, squares = sum * zero;
    for (Index i = start; i < end; ++i) {
      const double value = centre(entries.at(i, 0));
      sum += value;
      squares += value * value;
      for (Index j = 0; j < q; ++j) *sums[j] += (value - zero) * features.values[sparse.rows[i]][j];
    }
    *sums[q] = sum;
    *sums[q + 1] = squares;
  }

  void score() const {
    const Buffer<double> memory = group.problem.sparse ? sparse_sums() : dense_sums();
    const Matrix<double> sums{memory.data(), stride};
    for (Index i = 0; i < q; ++i) std::copy_n(features.covariance[i], q, sums[i]);
    const Results& results = group.results;
    double* values = results.values + first;
    if (IB_DISPATCH(solve_columns)(sums, q, width, group.n(), values, group.context)) return;
    for (Index c = first; c < first + width; ++c) {
      if (results.live[c] && results.status[c] == Status::ok)
        results.status[c] = Status::too_few_rows;
    }
  }
};

}  // namespace

void score_columns(const Group& group, const Features& features) {
  const Index n_columns = group.problem.n_layers;
  const auto width = [&](Index i) { return lesser(kBlock, n_columns - i * kBlock); };
  for_each_balanced(group.context, ceil_div(n_columns, kBlock), width, [&](Index i) {
    ColumnBlock{group, features, i * kBlock, width(i)}.score();
  });
}

}  // namespace ib::mi
