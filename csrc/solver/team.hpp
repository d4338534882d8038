// A Team is the set of parallel operations that the solver is written in. The CPU provides them on
// SIMD lanes (simd/team.hpp) and the GPU on threads (cuda/team.cuh), so one source serves both.
//
// Every thread of a team runs the same control flow on identical scalars. Arrays come from an
// Arena, and are written only inside the operations below, each a barrier at both ends.
//
//   Team::pad<T>(n)         n rounded up to whole vectors; `each`, `sum` and `max` take such an n
//   Team::exp, log, sqrt    of a scalar or a vector; log(0) is finite, exp underflows to zero
//   team.each(n, f)         f(i) over the whole team; i is an index or a vector of them
//   team.sum(n, f), max     the same, reducing what f returns, which every thread receives
//   team.short_sum(n, f)    a sum over plain indices, for any n; f only reads, and it is no barrier
//   team.short_max(n, f)    likewise. Use these for loops over clusters.
//   team.once(f)            f() on one thread
//   team.rows(n, cost, f)   f(row, lanes) in parallel, a row costing about `cost` logs; `lanes`
//                           has each, sum, max, once (a barrier among the lanes), and
//                           each_scalar for any n and plain indices. Element i stays with one lane.
//   lanes.position(i)       the index i as a double, or a vector of them
//   lanes.zero(), total(v)  a further sum: add to a zero inside a loop, then take its total
//   team.check()            stops the call if the user asked
//
// and the heavy steps, on a Team::Table<T> (a Margins<T> and the table in the team's own layout):
//
//   table.row(lanes, x, out)                     out[y] = p(y|x), padding included
//   team.row_divergences(table, out)             out[x] = KL[p(y|x) ‖ p(y)]
//   team.forward(table, n, a, out)               out[z][x] = Σ_y a[z][y] p(y|x)
//   team.backward(table, n, a, out)              out[z][y] = Σ_x a[z][x] p(x,y)
//   team.rough_forward, rough_backward           the same, but a team may round them to float32,
//                                                so Σ_x p(x) a[z][x] should be near 1
//   team.sweep(table, sweep)                     see Sweep; returns H(Z|X)
//   team.overlaps(a, n, b, m, depth, out)        out[i][j] = Σ_k a[i][k] b[j][k], zero in padding
//   team.with_cluster_sums(table, n_trials, n_clusters, memory, f)
//                                                f(trial, sums) in parallel; see sequential.hpp.
//                                                `memory` has Team::cluster_sums_size numbers
//
// Padding is treated as rows and columns of zero probability, so it must hold finite numbers.
#pragma once

#include "common/arena.hpp"

namespace ib {

// A table's sizes and marginal distributions.
template <class T>
struct Margins {
  Index n_x = 0, n_y = 0;
  Index wide_x = 0, wide_y = 0;  // padded
  Span<T> px, py;
  Span<T> inverse_py;  // zero where p(y) is zero
};

// One IB sweep: q(z|x) ∝ exp[(ln q(z) + β Σ_y p(y|x) ℓ(z,y)) / α], an argmax (the first) at α = 0.
// Since ℓ = ln[q(y|z) / p(y)], the sum is −KL[p(y|x) ‖ q(y|z)] plus a term free of z.
template <class T>
struct Sweep {
  Index n;
  double beta, alpha;
  Grid<T> state;          // in: ℓ(z,y), and ln q(z) in column wide_y
  Grid<T> encoder;        // out: q(z|x), Z by X
  Grid<T> joint;          // out: J(z,y) = Σ_x q(z|x) p(x,y)
  Span<T> log_partition;  // out: the logarithm of each x's normaliser, at α = 1
  // The last sweep had the same clusters and nearly this state, and `encoder` is as it left it.
  // A team may then skip the entries that were negligible.
  bool continues = false;
};

// order[0..n) lists the indices from the largest key to the smallest.
template <class Team>
IB_SHARED void sort_descending(Team& team, Span<double> key, Index n, Span<Index> order) {
  team.once([&] {
    // Heapsort: it needs neither recursion nor memory.
    const auto after = [&](Index a, Index b) {
      return key[a] < key[b] || (key[a] == key[b] && a > b);
    };
    const auto sink = [&](Index item, Index at, Index size) {
      for (Index child; (child = 2 * at + 1) < size; at = child) {
        if (child + 1 < size && after(order[child + 1], order[child])) ++child;
        if (!after(order[child], item)) break;
        order[at] = order[child];
      }
      order[at] = item;
    };
    for (Index i = n - 1; i >= 0; --i) sink(i, i, n);
    for (Index size = n - 1; size > 0; --size) {
      const Index item = order[size];
      order[size] = order[0];
      sink(item, 0, size);
    }
  });
}

template <class Team, class T>
IB_SHARED void copy_rows(Team& team, Grid<T> to, Grid<T> from, Index n, Index width) {
  team.rows(n, width / 8, [&](Index z, auto& lanes) {
    const Span<T> out = to[z], in = from[z];
    lanes.each(width, [&](auto i) { out[i] = in[i]; });
  });
}

// Calls f(first, length, lanes) in parallel on strips of `width` columns, for sums over n rows.
template <class Team, class F>
IB_SHARED IB_INLINE void each_strip(Team& team, Index width, Index n, const F& f) {
  constexpr Index kStrip = 256;
  team.rows(ceil_div(width, kStrip), n * kStrip / 16, [&](Index strip, auto& lanes) {
    const Index first = strip * kStrip;
    f(first, lesser(width - first, +kStrip), lanes);
  });
}

// Closes the gaps left by the rows with keep[z] = 0, moving the last rows into them through
// move(to, from, lanes). Returns the number kept. `keep` is overwritten, and has n + 1 entries.
template <class Team, class Move>
IB_SHARED Index compact_rows(Team& team, Span<Index> keep, Index n, Index width, const Move& move) {
  if (team.short_sum(n, [&](Index z) { return !keep[z]; }) == 0) return n;
  team.once([&] {
    Index end = n;
    for (Index z = 0; z < end; ++z) {
      Index source = z;
      if (!keep[z]) {
        do --end;
        while (end > z && !keep[end]);
        source = end;
      }
      keep[z] = source;
    }
    keep[n] = end;
  });
  const Index kept = keep[n];
  team.rows(kept, width / 8, [&](Index z, auto& lanes) {
    if (keep[z] != z) move(z, keep[z], lanes);
  });
  return kept;
}

}  // namespace ib
