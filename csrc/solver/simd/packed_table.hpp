// A joint table, checked, normalised and laid out for the two products of a sweep.
#pragma once

#include "common/simd/math.hpp"
#include "common/simd/sparse_product.hpp"
#include "solver/cpu/solver.hpp"

namespace ib::IB_ISA {

// A table's rows are cut into at most this many slabs, each with partial sums of its own.
constexpr Index kMaxSlabs = 32;

template <class T>
class PackedTable : public Margins<T> {
 public:
  using Margins<T>::n_x, Margins<T>::n_y, Margins<T>::wide_x, Margins<T>::wide_y;

  Index loads = 0;  // how many tables it has held, which tells a copy that it is out of date
  bool sparse = false;
  Panels<T> conditional;  // p(y|x), Y by X
  Panels<T> joint;        // p(x,y), X by Y
  Compressed<T> sparse_conditional, sparse_joint;

  Index entries() const { return sparse ? sparse_joint.start[n_y] : n_x * n_y; }

  void set_shape(Index rows, Index columns) {
    n_x = rows;
    n_y = columns;
    wide_x = round_up(n_x, kLanes<T>);
    wide_y = round_up(n_y, kLanes<T>);
  }

  // Takes table `index` of the stack. Throws BadEntries unless it holds probabilities or counts.
  template <class In>
  void load(runtime::Context& context, const Tables<In>& tables, Index index) {
    set_shape(tables.n_x, tables.n_y);
    sparse = tables.row_start != nullptr;
    has_row_major_ = has_nonzeros_ = false;
    ++loads;
    const In* values = tables.values + (sparse ? 0 : index * n_x * n_y);
    const Index parts =
        sparse ? 1 : task_count(n_x * n_y / (8 * tuning::kTaskLogs), lesser(n_x / 32, kMaxSlabs));
    double* const row_scale = sums_.reserve(n_x + parts * n_y);
    double* const column_scale = row_scale + n_x;

    // Sums overflow on huge counts, and inverses on tiny ones; those are scaled and summed again.
    double unit = 1, total = add_up(context, tables, values, unit, parts);
    if (total < 1e-15 || total > 1e290) {
      unit = total > 1 ? 0x1p-200 : lesser(1 / total, 0x1p1022);
      total = add_up(context, tables, values, unit, parts);
    }
    if (!(total > 0 && total < kInfinity)) throw BadEntries{};

    const double scale = 1 / total;
    this->px.data = margins_.reserve(wide_x + 2 * wide_y);
    this->py = this->px.from(wide_x);
    this->inverse_py = this->py.from(wide_y);
    for (Index x = 0; x < wide_x; ++x) {
      const bool has_mass = x < n_x && row_scale[x] * scale > kNegligible<T>;
      this->px[x] = has_mass ? T(row_scale[x] * scale) : T(0);
      if (x < n_x) row_scale[x] = has_mass ? 1 / row_scale[x] : 0;
    }
    for (Index y = 0; y < wide_y; ++y) {
      const bool has_mass = y < n_y && column_scale[y] * scale > kNegligible<T>;
      this->py[y] = has_mass ? T(column_scale[y] * scale) : T(0);
      this->inverse_py[y] = has_mass ? 1 / this->py[y] : T(0);
      if (y < n_y) column_scale[y] = has_mass ? unit : 0;
    }
    if (sparse) return compress(tables, row_scale, column_scale, scale);

    conditional.shape(n_y, wide_x);
    joint.shape(n_x, wide_y);
    const Index columns = n_y;
    runtime::parallel_for(context, parts, [&](Index part, int) {
      const Range rows = piece(n_x, parts, part, Panels<T>::kWidth);
      for (Index first = rows.begin; first < rows.end; first += Panels<T>::kWidth) {
        const Range strip{first, lesser(first + Panels<T>::kWidth, rows.end)};
        joint.fill({0, wide_y}, strip, n_y, [=](Index x, Index y) {
          return T(values[x * columns + y] * column_scale[y] * (row_scale[x] > 0 ? scale : 0));
        });
        conditional.fill(strip, {0, columns}, n_x, [=](Index y, Index x) {
          return T(values[x * columns + y] * column_scale[y] * row_scale[x]);
        });
      }
    });
  }

  // Takes the operands of the two products from a table of another precision, and nothing else.
  template <class U>
  void round(runtime::Context& context, const PackedTable<U>& table) {
    set_shape(table.n_x, table.n_y);
    sparse = table.sparse;
    if (sparse) {
      round_operand(table.sparse_conditional, sparse_conditional, wide_x);
      round_operand(table.sparse_joint, sparse_joint, wide_y);
    } else {
      round_operand(context, table.conditional, conditional, wide_x);
      round_operand(context, table.joint, joint, wide_y);
    }
  }

  template <class Lanes>
  void row(Lanes&, Index x, Span<T> out) const {
    copy_row(x, out);
  }

  void copy_row(Index x, Span<T> out) const {
    if (sparse) {
      const Compressed<T>& rows = sparse_conditional;
      for (Index y = 0; y < wide_y; ++y) out[y] = 0;
      for (Index at = rows.start[x]; at < rows.start[x + 1]; ++at)
        out[rows.position[at]] = rows.value[at];
      return;
    }
    const T scale = this->px[x] > 0 ? 1 / this->px[x] : 0;
    for (Index y = 0; y < wide_y; y += kLanes<T>) store(&out[y], joint.vector(x, y) * scale);
  }

  // p(y|x) in plain rows, made on first use.
  Matrix<T> row_major() const {
    const Matrix<T> rows{row_major_.reserve(n_x * wide_y), wide_y};
    for (Index x = 0; x < n_x && !has_row_major_; ++x) copy_row(x, {rows[x]});
    has_row_major_ = true;
    return rows;
  }

  // The non-zeros of p(y|x), row by row. A dense table lists them on first use.
  const Compressed<T>& conditional_rows() const {
    if (sparse) return sparse_conditional;
    if (has_nonzeros_) return nonzeros_;
    const runtime::Buffer<T> row(wide_y);
    Index* const start = nonzeros_.start.reserve(n_x + 1);
    Index* const position = nonzeros_.position.reserve(n_x * n_y);
    T* const value = nonzeros_.value.reserve(n_x * n_y);
    Index size = start[0] = 0;
    for (Index x = 0; x < n_x; ++x) {
      copy_row(x, {row.data()});
      for (Index y = 0; y < n_y; ++y) {
        position[size] = y;
        value[size] = row[y];
        size += row[y] > 0;
      }
      start[x + 1] = size;
    }
    has_nonzeros_ = true;
    return nonzeros_;
  }

 private:
  template <class U>
  static void round_operand(runtime::Context& context, const Panels<U>& from, Panels<T>& to,
                            Index columns) {
    to.shape(from.depth(), columns);
    const Index parts = task_count(from.depth() * columns / (8 * tuning::kTaskLogs), kMaxSlabs);
    runtime::parallel_for(context, parts, [&](Index part, int) {
      to.fill(piece(columns, parts, part, Panels<T>::kWidth), {0, from.depth()}, from.columns(),
              [&](Index k, Index j) { return T(from.panel(j)[k][j % Panels<U>::kWidth]); });
    });
  }

  template <class U>
  static void round_operand(const Compressed<U>& from, Compressed<T>& to, Index columns) {
    const Index size = from.start[from.columns];
    to.depth = from.depth;
    to.columns = columns;
    to.start.reserve(columns + 1);
    to.position.reserve(size);
    to.value.reserve(size);
    for (Index j = 0; j <= columns; ++j) to.start[j] = from.start[lesser(j, from.columns)];
    for (Index at = 0; at < size; ++at) {
      to.position[at] = from.position[at];
      to.value[at] = T(from.value[at]);
    }
  }

  // Returns the total, or NaN if an entry is negative or NaN. Leaves the row and column sums in
  // sums_.
  template <class In>
  double add_up(runtime::Context& context, const Tables<In>& tables, const In* values, double unit,
                Index parts) {
    double* const column_sums = &sums_[n_x];
    runtime::parallel_for(context, parts, [&](Index part, int) {
      double* const columns = column_sums + part * n_y;
      for (Index y = 0; y < n_y; ++y) columns[y] = 0;
      const Range rows = piece(n_x, parts, part);
      for (Index x = rows.begin; x < rows.end; ++x) {
        const Index first = sparse ? tables.row_start[x] : x * n_y;
        const Index count = sparse ? tables.row_start[x + 1] - first : n_y;
        const In* const row = values + first;
        const SumAndMin found = sum_and_min(row, count, unit);
        sums_[x] = found.least < 0 ? __builtin_nan("") : found.sum;
        if (sparse) {
          for (Index i = 0; i < count; ++i) columns[tables.column[first + i]] += row[i] * unit;
        } else {
          for (Index i = 0; i < count; ++i) columns[i] += row[i] * unit;
        }
      }
    });
    for (Index part = 1; part < parts; ++part) {
      for (Index y = 0; y < n_y; ++y) column_sums[y] += column_sums[part * n_y + y];
    }
    return sum_and_min(sums_.data(), n_x).sum;
  }

  template <class In>
  void compress(const Tables<In>& in, const double* row_scale, const double* column_scale,
                double scale) {
    const Index size = in.row_start[n_x];
    Compressed<T>& rows = sparse_conditional;
    Compressed<T>& columns = sparse_joint;
    rows.depth = n_y;
    rows.columns = wide_x;
    columns.depth = n_x;
    columns.columns = wide_y;
    rows.start.reserve(wide_x + 1);
    rows.position.reserve(size);
    rows.value.reserve(size);
    columns.start.reserve(wide_y + 2);
    columns.position.reserve(size);
    columns.value.reserve(size);
    for (Index x = 0; x <= wide_x; ++x) rows.start[x] = in.row_start[lesser(x, n_x)];
    count_sort(in.row_start, in.column, n_x, columns.start.data(), wide_y,
               [&](Index x, Index at, Index to) {
                 const double count =
                     row_scale[x] > 0 ? in.values[at] * column_scale[in.column[at]] : 0;
                 rows.position[at] = in.column[at];
                 rows.value[at] = T(count * row_scale[x]);
                 columns.position[to] = x;
                 columns.value[to] = T(count * scale);
               });
  }

  mutable runtime::Buffer<T> row_major_;
  mutable Compressed<T> nonzeros_;
  mutable bool has_row_major_ = false, has_nonzeros_ = false;
  runtime::Buffer<T> margins_;
  runtime::Buffer<double> sums_;
};

}  // namespace ib::IB_ISA
