// When to warn of duplicated rows, which every estimator would take for fresh evidence.
#pragma once

#include <string.h>

#include "information/samples.hpp"

namespace ib::mi {

// Zeros of either sign hash alike.
IB_SHARED IB_INLINE std::uint64_t hash_row(const Samples& samples, Index row) {
  std::uint64_t hash = 0, weight = 0x9e3779b97f4a7c15ULL;
  for (Index column = 0; column < samples.width; ++column, weight *= 0xd1342543de82ef95ULL) {
    const double value = samples.at(row, column) + 0.0;
    std::uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    hash += (bits ^ (bits >> 29)) * weight;
  }
  return random_bits(hash, 0);
}

// Rows are compared in the layer with the most live columns.
IB_SHARED inline Index widest_layer(const Results& results, Index n_layers, Index n_groups,
                                    Index group) {
  const Index* live = results.live + group;
  Index widest = 0;
  for (Index i = 1; i < n_layers; ++i) {
    if (live[i * n_groups] > live[widest * n_groups]) widest = i;
  }
  return widest;
}

struct Tally {
  Index distinct;  // different rows
  Index repeated;  // those that occur more than once
  Index pairs;     // of equal rows
};

constexpr Index kFewestDistinct = 24;

// Whether y's values, or a sample of them, leave room for it. Mostly they do not.
IB_SHARED IB_INLINE bool may_be_repeated(Tally y) {
  return y.distinct <= kFewestDistinct || 20 * y.repeated >= y.distinct;
}

// Discrete and rounded data repeat rows too. But they have few different rows, or else rows that
// share the finer side differ in the coarser about as often as any two rows do. If that side is
// nearly constant, too few would differ to tell.
IB_SHARED IB_INLINE bool looks_repeated(Tally x, Tally y, Tally joint, Index n) {
  const Tally fine = x.distinct > y.distinct ? x : y, coarse = x.distinct > y.distinct ? y : x;
  const double would_differ = joint.repeated * (1 - 2.0 * coarse.pairs / n / (n - 1));
  return joint.distinct > greater(kFewestDistinct, n / 16) &&
         5 * joint.repeated >= joint.distinct && would_differ >= 5 &&
         10 * (joint.distinct - fine.distinct) <= would_differ;
}

}  // namespace ib::mi
