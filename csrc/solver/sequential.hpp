// Sequential IB (Slonim, Friedman and Tishby 2002): each row in turn leaves its cluster and joins
// the one where it costs least. Every move raises the score I(Y;Z) − γ H(Z) of a hard clustering.
// The textbook iteration cannot do this on sparse counts, where a row holds itself in place.
//
// One group of lanes works on one clustering. Its ClusterSums, which the team provides, have:
//
//   sums.lanes                      as in solver/team.hpp
//   sums.assign(labels, n, gamma)   adds up n clusters from the rows' labels
//   sums.cheapest_for_row(x, own)   the cluster that row x should be in; `own` wins a tie
//   sums.move(x, from, to)
//   sums.cheapest_partner(z)        the Cheapest other cluster for z to merge with
//   sums.score()                    I(Y;Z) − γ H(Z) − H(Y)
#pragma once

#include "solver/heuristics.hpp"
#include "solver/merge_cost.hpp"
#include "solver/team.hpp"

namespace ib {

using Label = std::int32_t;

// The best clustering has at most `limit` clusters, and the highest I(Y;Z) − γ H(Z).
struct HardProblem {
  Index limit;
  double gamma;
};

// Passes over the rows end once one moves no more than this share of them, or at the limit.
struct Passes {
  double moved_share;
  Index most;
};

// Room for a number or two about each cluster.
struct MergeScratch {
  Span<double> gain;
  Span<Index> partner, order, target;
};

template <class ClusterSums>
struct SequentialIB {
  ClusterSums& sums;
  const Margins<double>& table;
  HardProblem problem;
  Span<Label> labels;
  MergeScratch scratch;
  std::uint64_t seed;
  Index n = 0;  // labels are below this
  Index n_passes = 0;
  bool at_rest = false;  // the last pass moved no row

  IB_SHARED void start_at_random(Index n_clusters) {
    n = n_clusters;
    const std::uint64_t draw = next_seed();
    relabel([&](Index x) { return random_bits(draw, x) % n; });
  }

  IB_SHARED void start_from(Span<Label> given, Index n_clusters) {
    n = n_clusters;
    relabel([&](Index x) { return given[x]; });
  }

  // Splits `count` clusters into random halves. A heavy cluster is the likeliest to hold two
  // groups, so they are chosen by their weights, each times a random factor.
  IB_SHARED void split(Index count) {
    const std::uint64_t factors = next_seed(), halves = next_seed();
    const Span<double> priority = scratch.gain;
    sums.lanes.once([&] {
      for (Index z = 0; z < n; ++z) priority[z] = 0;
      for (Index x = 0; x < table.n_x; ++x) priority[labels[x]] += table.px[x];
      for (Index z = 0; z < n; ++z) priority[z] *= kLeastSplitFactor + random_unit(factors, z);
    });
    sort_descending(sums.lanes, priority, n, scratch.order);
    sums.lanes.once([&] {
      for (Index rank = 0; rank < n; ++rank) {
        const Index z = scratch.order[rank];
        scratch.target[z] = rank < count ? n + rank : z;
      }
    });
    relabel([&](Index x) {
      return random_bits(halves, x) % 2 ? scratch.target[labels[x]] : Index(labels[x]);
    });
    n += count;
  }

  IB_SHARED void move_rows(Passes passes) {
    sums.assign(labels, n, problem.gamma);
    for (Index pass = 0; pass < passes.most; ++pass) {
      const Index moved = one_pass();
      ++n_passes;
      at_rest = moved == 0;
      if (double(moved) <= passes.moved_share * double(table.n_x)) break;
    }
  }

  // Merges the cheapest pairs until the limit is kept, and no merge would raise the score.
  IB_SHARED void merge_clusters() {
    for (renumber(); n > (problem.gamma > 0 ? 1 : problem.limit); renumber()) {
      sums.assign(labels, n, problem.gamma);
      for (Index z = 0; z < n; ++z) {
        const Cheapest found = sums.cheapest_partner(z);
        sums.lanes.once([&] {
          scratch.partner[z] = found.cluster;
          scratch.gain[z] = -found.cost;
        });
      }
      sort_descending(sums.lanes, scratch.gain, n, scratch.order);
      if (n <= problem.limit && scratch.gain[scratch.order[0]] <= 0) return;
      sums.lanes.once([&] { pair_off(); });
      relabel([&](Index x) { return scratch.target[labels[x]]; });
    }
  }

  // Numbers the clusters that have mass in the order of their first rows, and sets `n`. A row
  // without mass gets label 0.
  IB_SHARED void renumber() {
    constexpr Index kUnseen = -1;
    const Span<Index> number = scratch.target;
    sums.lanes.once([&] {
      Index count = 0;
      for (Index z = 0; z < n; ++z) number[z] = kUnseen;
      for (Index x = 0; x < table.n_x; ++x) {
        const bool has_mass = table.px[x] > 0;
        if (has_mass && number[labels[x]] == kUnseen) number[labels[x]] = count++;
        labels[x] = has_mass ? Label(number[labels[x]]) : 0;
      }
      number[n] = count;
    });
    n = number[n];
  }

 private:
  IB_SHARED std::uint64_t next_seed() { return seed = random_bits(seed, 0); }

  template <class NewLabel>
  IB_SHARED void relabel(const NewLabel& new_label) {
    sums.lanes.once([&] {
      for (Index x = 0; x < table.n_x; ++x) labels[x] = Label(new_label(x));
    });
  }

  // Returns how many rows moved. They are visited at a random stride, since tables are often
  // sorted, and a run of like rows would all follow the first.
  IB_SHARED Index one_pass() {
    const Index n_x = table.n_x;
    Index stride = 1 + Index(next_seed() % n_x), moved = 0;
    while (!coprime(stride, n_x)) --stride;
    for (Index i = 0, x = Index(next_seed() % n_x); i < n_x; ++i, x = (x + stride) % n_x) {
      if (!(table.px[x] > 0)) continue;
      const Index from = labels[x], to = sums.cheapest_for_row(x, from);
      if (to == from) continue;
      sums.move(x, from, to);
      sums.lanes.once([&] { labels[x] = Label(to); });
      ++moved;
    }
    return moved;
  }

  static IB_SHARED bool coprime(Index a, Index b) {
    while (b > 0) {
      const Index rest = a % b;
      a = b;
      b = rest;
    }
    return a == 1;
  }

  // Sets each cluster's `target`. The costs of pairs add only if no cluster is in two, and a merge
  // that the limit forces must be among the cheapest, not merely the cheapest left.
  IB_SHARED void pair_off() const {
    constexpr Index kFree = -1;
    const Span<Index> target = scratch.target;
    for (Index z = 0; z < n; ++z) target[z] = kFree;
    for (Index rank = 0; rank < n; ++rank) {
      const Index z = scratch.order[rank], other = scratch.partner[z];
      if (rank >= n - problem.limit && scratch.gain[z] <= 0) break;
      if (target[z] == kFree && target[other] == kFree) target[z] = target[other] = z;
    }
    for (Index z = 0; z < n; ++z) target[z] = target[z] == kFree ? z : target[z];
  }
};

}  // namespace ib
