// The softmax of a sweep. Vectors run along x, so it needs no sums across lanes, for any Z.
#pragma once

#include "common/simd/math.hpp"
#include "common/simd/packed_product.hpp"
#include "solver/iteration.hpp"

namespace ib::IB_ISA {

// Turns `Vectors` vectors of the encoder from the forward product's sums into q(z|x), starting at
// column x. Returns their part of H(Z|X).
template <class T, int Vectors>
IB_INLINE double softmax_columns(const Sweep<T>& sweep, const T* log_weight, const T* px, Index x) {
  using V = Vector<T>;
  const Matrix<T> q = sweep.encoder.from(0, x);
  const Index n = sweep.n;
  const T beta = T(sweep.beta);
  const auto at = [&](Index z, int v) { return q[z] + v * kLanes<T>; };

  // Subtract the maximum first: beta * KL reaches 1e5, far past the range of exp.
  V top[Vectors];
  for (int v = 0; v < Vectors; ++v) top[v] = splat(-T(kInfinity));
  for (Index z = 0; z < n; ++z) {
    for (int v = 0; v < Vectors; ++v) {
      const V logit = log_weight[z] + beta * load(at(z, v));
      store(at(z, v), logit);
      top[v] = greater(logit, top[v]);
    }
  }
  if (sweep.alpha == 0) {
    for (Index z = 0; z < n; ++z) {
      for (int v = 0; v < Vectors; ++v) {
        const auto wins = load(at(z, v)) == top[v];
        store(at(z, v), wins ? splat(T(1)) : V{});
        top[v] = wins ? splat(T(kInfinity)) : top[v];
      }
    }
    return 0;
  }

  const T inverse_alpha = T(lesser(1 / sweep.alpha, kMaxInverseAlpha));
  V total[Vectors] = {}, moment[Vectors] = {};
  for (Index z = 0; z < n; ++z) {
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      const V logit = greater((load(at(z, v)) - top[v]) * inverse_alpha, splat(T(kMinLogit)));
      const V term = exp(logit);
      store(at(z, v), term);
      total[v] += term;
      moment[v] += term * logit;
    }
  }
  V conditional_entropy{}, scale[Vectors];
  for (int v = 0; v < Vectors; ++v) {
    const V log_total = log(total[v]);
    scale[v] = T(1) / total[v];
    store(&sweep.log_partition[x + v * kLanes<T>], top[v] + log_total);
    conditional_entropy += load(px + x + v * kLanes<T>) * (log_total - moment[v] * scale[v]);
  }
  for (Index z = 0; z < n; ++z) {
    for (int v = 0; v < Vectors; ++v) store(at(z, v), load(at(z, v)) * scale[v]);
  }
  return sum_lanes(conditional_entropy);
}

template <class T>
__attribute__((noinline)) double softmax(const Sweep<T>& sweep, const T* log_weight, const T* px,
                                         Range columns) {
  double conditional_entropy = 0;
  Index x = columns.begin;
  for (; x + 4 * kLanes<T> <= columns.end; x += 4 * kLanes<T>) {
    conditional_entropy += softmax_columns<T, 4>(sweep, log_weight, px, x);
  }
  for (; x < columns.end; x += kLanes<T>)
    conditional_entropy += softmax_columns<T, 1>(sweep, log_weight, px, x);
  return conditional_entropy;
}

}  // namespace ib::IB_ISA
