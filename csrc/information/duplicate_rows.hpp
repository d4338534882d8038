// Decides when to warn of duplicated rows, as in a bootstrap sample, which every estimator would
// take for fresh evidence. The test needs only counts of equal rows: in x, in y and jointly.
#pragma once

#include "information/samples.hpp"

namespace ib::mi {

// A hash of the row's values. Adding 0 makes zeros of either sign hash alike.
IB_SHARED IB_INLINE std::uint64_t hash_row(const Samples& samples, Index row) {
  std::uint64_t hash = 0, weight = 0x9e3779b97f4a7c15ULL;
  for (Index column = 0; column < samples.width; ++column, weight *= 0xd1342543de82ef95ULL) {
    const auto bits = bit_cast<std::uint64_t>(samples.at(row, column) + 0.0);
    hash += (bits ^ (bits >> 29)) * weight;
  }
  return random_bits(hash, 0);
}

// The layer with the most live columns, which is the one whose rows are compared.
IB_SHARED inline Index widest_layer(const Results& results, Index n_layers, Index n_groups,
                                    Index group) {
  const Index* live = results.live + group;
  Index widest = 0;
  for (Index i = 1; i < n_layers; ++i) {
    if (live[i * n_groups] > live[widest * n_groups]) widest = i;
  }
  return widest;
}

struct RowCounts {
  Index distinct;  // different rows
  Index repeated;  // those that occur more than once
  Index pairs;     // of equal rows
};

// Samples with no more distinct rows than this are discrete, and repeat by nature.
constexpr Index kFewestDistinct = 24;

// A quick first test on y, or a sample of it: a y that seldom repeats rules out duplicated rows.
IB_SHARED IB_INLINE bool may_have_duplicates(RowCounts y) {
  return y.distinct <= kFewestDistinct || 20 * y.repeated >= y.distinct;
}

// Whether many of the n rows are copies of others. Discrete and rounded data repeat rows too, but
// there, rows that agree in the side with more values still differ in the other by chance.
IB_SHARED IB_INLINE bool looks_duplicated(RowCounts x, RowCounts y, RowCounts joint, Index n) {
  const RowCounts fine = x.distinct > y.distinct ? x : y, coarse = x.distinct > y.distinct ? y : x;
  const double would_differ = joint.repeated * (1 - 2.0 * coarse.pairs / n / (n - 1));
  const bool varied = joint.distinct > greater(kFewestDistinct, n / 16);
  const bool often_repeated = 5 * joint.repeated >= joint.distinct;
  const bool can_tell = would_differ >= 5;  // not if the coarse side is nearly constant
  const bool few_differ = 10 * (joint.distinct - fine.distinct) <= would_differ;
  return varied && often_repeated && can_tell && few_differ;
}

}  // namespace ib::mi
