// What it costs to merge two hard clusters: the formula behind sequential and agglomerative IB.
//
// A cluster is its masses a(y) = Σ p(x,y) over its rows, and a row is a cluster of one. With
// m(a, b) = (a + b) ln(a + b) − a ln a − b ln b, merging clusters of weights A and B lowers H(Z) by
// m(A, B), and I(Y;Z) by m(A, B) − Σ_y m(a(y), b(y)). Only the columns that both have count.
#pragma once

#include "common/exp_log.hpp"

namespace ib {

// m(a, b), for scalars or vectors. It is accurate relative to the lighter of the two, so that a row
// of any weight finds its cluster.
template <class V>
IB_SHARED IB_INLINE V mixing_entropy(V a, V b) {
  constexpr double kNoZero = 1e-300;  // keeps 0 / 0 away
  const V light = pick(a < b, a, b), heavy = pick(a < b, b, a), total = a + b;
  const V share = light / (total + kNoZero), rest = 1.0 - share;
  const V rounding = (1.0 - rest) - share;  // what `rest` lost of a small share
  return -(light * elementary::log(share) + heavy * elementary::log(rest) + total * rounding);
}

// The fall in I(Y;Z) − γ H(Z) on merging clusters of weights a and b, where `shared` is the sum of
// mixing_entropy over their columns.
template <class V>
IB_SHARED IB_INLINE V merge_cost(V a, V b, V shared, double gamma) {
  return (1 - gamma) * mixing_entropy(a, b) - shared;
}

// The cheapest of the clusters that were offered, in order. A later one must be cheaper by more
// than rounding, so that ties fall the same way on every device.
struct Cheapest {
  static constexpr double kTie = 1e-11;  // as a share of the weight that would move

  Index cluster = -1;
  double cost = kInfinity;

  IB_SHARED IB_INLINE void offer(Index z, double its_cost, double weight) {
    if (its_cost < cost - kTie * weight) *this = {z, its_cost};
  }
};

}  // namespace ib
