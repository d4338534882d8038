// Products of a dense matrix with a sparse one, in time proportional to non-zeros times rows.
#pragma once

#include "common/simd/packed_product.hpp"

namespace ib::IB_ISA {

// A depth by columns matrix, compressed by column. Padding columns are empty.
template <class T>
struct Compressed {
  Index depth = 0, columns = 0;
  runtime::Buffer<Index> start, position;
  runtime::Buffer<T> value;
};

// Transposes a compressed pattern: fills `out_start` (room for n_out + 2), and calls
// place(group, from, to) as each entry moves from its position in `index` to its new one.
template <class Place>
void count_sort(const Index* start, const Index* index, Index n, Index* out_start, Index n_out,
                const Place& place) {
  for (Index i = 0; i < n_out + 2; ++i) out_start[i] = 0;
  for (Index at = 0; at < start[n]; ++at) ++out_start[index[at] + 2];
  for (Index i = 2; i < n_out + 2; ++i) out_start[i] += out_start[i - 1];
  // out_start[i + 1] advances from the start of group i to its end.
  for (Index group = 0; group < n; ++group) {
    for (Index at = start[group]; at < start[group + 1]; ++at)
      place(group, at, out_start[index[at] + 1]++);
  }
}

// c = a b over `columns`. `strip` holds a transposed, so that each non-zero meets whole vectors.
template <class T, int Vectors>
void multiply_strip(const T* strip, Index rows, const Compressed<T>& b, Range columns,
                    Matrix<T> c) {
  for (Index column = columns.begin; column < columns.end; ++column) {
    Vector<T> even[Vectors] = {}, odd[Vectors] = {};
    const auto add = [&](Vector<T>* sums, Index at) {
      const T* row = strip + b.position[at] * (Vectors * kLanes<T>);
      for (int v = 0; v < Vectors; ++v) sums[v] += b.value[at] * load(row + v * kLanes<T>);
    };
    Index at = b.start[column];
    for (const Index end = b.start[column + 1]; at + 1 < end; at += 2) {
      add(even, at);
      add(odd, at + 1);
    }
    if (at < b.start[column + 1]) add(even, at);
    T sums[Vectors * kLanes<T>];
    for (int v = 0; v < Vectors; ++v) store(sums + v * kLanes<T>, even[v] + odd[v]);
    for (Index row = 0; row < rows; ++row) c[row][column] = sums[row];
  }
}

// c = a b, on the pool. `scratch` holds the strips.
template <class T>
void multiply(runtime::Context& context, Matrix<T> a, Index rows, const Compressed<T>& b,
              Matrix<T> c, runtime::Buffer<T>& scratch) {
  constexpr Index kHeight = 4 * kLanes<T>, kMostParts = 64;
  constexpr Index kEntryCost = 4;  // of a non-zero, in dense multiply-adds
  const Index strips = ceil_div(rows, kHeight);
  const Index height = rows <= kLanes<T> ? kLanes<T> : rows <= kHeight / 2 ? kHeight / 2 : kHeight;
  const auto kernel = height == kHeight     ? multiply_strip<T, 4>
                      : height == kLanes<T> ? multiply_strip<T, 1>
                                            : multiply_strip<T, 2>;
  // With many strips, each is a task. With few, the threads share each strip's columns instead.
  const bool shared = strips < 2 * context.threads();
  T* memory = scratch.reserve((shared ? 1 : context.threads()) * b.depth * height);
  const Index work = (b.start[b.columns] + b.columns) * height * kEntryCost;
  const Index parts = shared ? task_count(work / tuning::kTaskProducts, kMostParts) : 1;
  const auto run_strip = [&](Index index, int worker) {
    const Index first = index * kHeight, count = lesser(kHeight, rows - first);
    const Matrix<T> strip{memory + worker * b.depth * height, height};
    for (Index k = 0; k < b.depth; ++k) {
      for (Index row = 0; row < height; ++row)
        strip[k][row] = row < count ? a[first + row][k] : T(0);
    }
    runtime::parallel_for(context, parts, [&](Index part, int) {
      kernel(strip.data, count, b, piece(b.columns, parts, part), c.from(first));
    });
  };
  if (!shared) return runtime::parallel_for(context, strips, run_strip);
  for (Index index = 0; index < strips; ++index) run_strip(index, 0);
}

}  // namespace ib::IB_ISA
