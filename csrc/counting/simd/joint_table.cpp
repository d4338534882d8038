// The inner loops of counting/cpu/joint_table.hpp, each one pass over the rows, in parallel.
#include "counting/cpu/joint_table.hpp"

#include <type_traits>

#include "common/cpu/partition.hpp"
#include "common/simd/vector.hpp"

namespace ib::IB_ISA {
namespace {

constexpr Index kTaskRows = 1 << 14, kMostTasks = 64;
template <class T>
constexpr Index kFewCuts = 8 * kLanes<T>;

template <class T>
Extent<T> extent_of(const T* values, Range rows) {
  using V = Vector<T>;
  V low = splat(values[rows.begin]), high = low, not_finite{}, fraction{};
  const auto inspect = [&]([[maybe_unused]] V value) {
    if constexpr (std::is_floating_point_v<T>) {
      // Every float from kWhole on is an integer, so adding kWhole rounds a smaller one.
      constexpr T kWhole = sizeof(T) == 8 ? T(0x1p52) : T(0x1p23);
      const V size = lesser(greater(value, -value), splat(kWhole));
      fraction = (size + kWhole) - kWhole != size ? splat(T(1)) : fraction;
      not_finite += value - value;  // NaN unless the value is finite
    }
  };
  const auto take = [&](V a, V b) {
    low = lesser(lesser(a, b), low);
    high = greater(greater(a, b), high);
    inspect(a);
    inspect(b);
  };
  Index i = rows.begin;
  for (; i + 2 * kLanes<T> <= rows.end; i += 2 * kLanes<T>) {
    take(load(values + i), load(values + i + kLanes<T>));
  }
  for (; i < rows.end; ++i) take(splat(values[i]), splat(values[i]));
  Extent<T> found{low[0], high[0], sum_lanes(not_finite) == 0, sum_lanes(fraction) == 0};
  for (int lane = 1; lane < kLanes<T>; ++lane) {
    found.low = lesser(T(low[lane]), found.low);
    found.high = greater(T(high[lane]), found.high);
  }
  return found;
}

// Bins a few vectors of values by counting the cuts at or below each, in registers.
constexpr int kCountedVectors = 4;
template <class T>
IB_INLINE void count_cuts(const T* values, const T* cuts, Index n_cuts, std::int32_t* codes) {
  decltype(load(values) >= *cuts) counts[kCountedVectors] = {};
  for (Index c = 0; c < n_cuts; ++c) {
    for (int v = 0; v < kCountedVectors; ++v) {
      counts[v] -= load(values + v * kLanes<T>) >= cuts[c];  // True is −1.
    }
  }
  for (int v = 0; v < kCountedVectors; ++v) {
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      codes[v * kLanes<T> + lane] = std::int32_t(counts[v][lane]);
    }
  }
}

// Bins a block of values, without branches: by counting a few cuts, or by bisection among many.
template <class T>
void search_block(const T* __restrict values, Index n, const T* __restrict cuts, Index n_cuts,
                  std::int32_t* __restrict codes) {
  constexpr Index kStep = kCountedVectors * kLanes<T>;
  if (n_cuts <= kFewCuts<T> && n % kStep == 0) {
    for (Index i = 0; i < n; i += kStep) count_cuts(values + i, cuts, n_cuts, codes + i);
    return;
  }
  for (Index i = 0; i < n; ++i) codes[i] = 0;
  for (auto span = std::int32_t(n_cuts + 1); span > 1; span -= span / 2) {
    const std::int32_t half = span / 2;
    for (Index i = 0; i < n; ++i) codes[i] += half & -(values[i] >= cuts[codes[i] + half - 1]);
  }
}

template <class X, class Y>
void count_rows(const TableAxis<X> x, const TableAxis<Y> y, const Range rows, Index* table) {
  for (Index i = rows.begin; i < rows.end; ++i) {
    ++table[(x.codes[i] - x.low) * y.size + (y.codes[i] - y.low)];
  }
}

}  // namespace

template <class T>
Extent<T> extent(runtime::Context& context, const T* values, Index n) {
  Extent<T> found[kMostTasks];
  const Index parts = task_count(n / (2 * kTaskRows), kMostTasks);
  runtime::parallel_for(context, parts, [&](Index part, int) {
    found[part] = extent_of(values, piece(n, parts, part));
  });
  Extent<T> all = found[0];
  for (Index part = 1; part < parts; ++part) {
    const Extent<T>& next = found[part];
    all = {lesser(next.low, all.low), greater(next.high, all.high), all.finite && next.finite,
           all.whole && next.whole};
  }
  return all;
}

template <class T>
void bin_codes(runtime::Context& context, const T* values, Index n, const T* cuts, Index n_cuts,
               std::int32_t* codes) {
  constexpr Index kBlock = 1024;
  const Index parts = task_count(n / kTaskRows, 16 * kMostTasks);
  runtime::parallel_for(context, parts, [&](Index part, int) {
    const Range rows = piece(n, parts, part);
    for (Index i = rows.begin; i < rows.end; i += kBlock) {
      search_block(values + i, lesser(kBlock, rows.end - i), cuts, n_cuts, codes + i);
    }
  });
}

template <class X, class Y>
void count_pairs(runtime::Context& context, TableAxis<X> x, TableAxis<Y> y, Index n, Index* table) {
  // Each further task counts into a table of its own, which must be small beside its rows.
  constexpr Index kRowsPerCell = 8, kTwoCacheLines = 16;
  const Index cells = x.size * y.size, stride = round_up(cells, kTwoCacheLines);
  const Index parts = task_count(n / greater(kTaskRows, kRowsPerCell * cells), context.threads());
  const runtime::Buffer<Index> more((parts - 1) * stride);
  runtime::parallel_for(context, parts, [&](Index part, int) {
    Index* const own = part ? &more[(part - 1) * stride] : table;
    for (Index cell = 0; part && cell < cells; ++cell) own[cell] = 0;
    count_rows(x, y, piece(n, parts, part), own);
  });
  for (Index part = 0; part + 1 < parts; ++part) {
    for (Index cell = 0; cell < cells; ++cell) table[cell] += more[part * stride + cell];
  }
}

using Int32 = std::int32_t;
#define IB_COLUMN(T)                                             \
  template Extent<T> extent(runtime::Context&, const T*, Index); \
  template void bin_codes(runtime::Context&, const T*, Index, const T*, Index, Int32*)
IB_COLUMN(float);
IB_COLUMN(double);
IB_COLUMN(Int32);
IB_COLUMN(Index);
template void count_pairs(runtime::Context&, TableAxis<Int32>, TableAxis<Int32>, Index, Index*);
template void count_pairs(runtime::Context&, TableAxis<Int32>, TableAxis<Index>, Index, Index*);
template void count_pairs(runtime::Context&, TableAxis<Index>, TableAxis<Int32>, Index, Index*);
template void count_pairs(runtime::Context&, TableAxis<Index>, TableAxis<Index>, Index, Index*);

}  // namespace ib::IB_ISA
