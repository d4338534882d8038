// The CPU's `lanes` (solver/team.hpp): loops along one row, a SIMD vector at a time.
#pragma once

#include "common/cpu/partition.hpp"
#include "common/cpu/tuning.hpp"
#include "common/simd/vector.hpp"

namespace ib::IB_ISA {

template <class T>
struct SimdLanes {
  using V = Vector<T>;

  struct At {
    Index index;
    IB_INLINE V& in(T* data) const { return *reinterpret_cast<V*>(data + index); }
  };

  template <class F>
  IB_INLINE void each(Index n, const F& f) const {
    for (Index i = 0; i < n; i += kLanes<T>) f(At{i});
  }
  template <class F>
  IB_INLINE void each_scalar(Index n, const F& f) const {
    for (Index i = 0; i < n; ++i) f(i);
  }
  template <class F>
  IB_INLINE double sum(Index n, const F& f) const {
    V even{}, odd{};
    Index i = 0;
    for (; i + kLanes<T> < n; i += 2 * kLanes<T>) even += f(At{i}), odd += f(At{i + kLanes<T>});
    if (i < n) even += f(At{i});
    return total(even + odd);
  }
  template <class F>
  IB_INLINE double max(Index n, const F& f) const {
    V top = splat(-T(kInfinity));
    for (Index i = 0; i < n; i += kLanes<T>) top = greater(V(f(At{i})), top);
    T most = top[0];
    for (int lane = 1; lane < kLanes<T>; ++lane) most = greater(T(top[lane]), most);
    return most;
  }
  template <class F>
  IB_INLINE void once(const F& f) const {
    f();
  }
  IB_INLINE V zero() const { return V{}; }
  IB_INLINE double total(V value) const { return sum_lanes(value); }
  IB_INLINE V position(At at) const {
    V steps{};
    for (int lane = 0; lane < kLanes<T>; ++lane) steps[lane] = T(lane);
    return steps + T(at.index);
  }
};

// Calls f(row, lanes) for n rows on the pool, each costing about `cost` logarithms.
template <class T, class F>
IB_INLINE void for_each_row(runtime::Context& context, Index n, Index cost, const F& f) {
  const Index parts = task_count(n * cost / tuning::kTaskLogs, lesser(n, Index(256)));
  const auto run = [&](Range range) __attribute__((noinline, flatten)) {
    SimdLanes<T> lanes;
    const F body = f;
    for (Index row = range.begin; row < range.end; ++row) body(row, lanes);
  };
  runtime::parallel_for(context, parts, [&](Index part, int) { run(piece(n, parts, part)); });
}

}  // namespace ib::IB_ISA
