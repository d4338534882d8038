// When to warn of duplicated rows, which every estimator would take for fresh evidence.
#pragma once

#include <string.h>

#include "core/samples.hpp"

namespace ib::mi {

// A row's hash is the sum of these. Zeros of either sign hash alike.
IB_SHARED IB_INLINE std::uint64_t hash_entry(double value, Index column) {
  std::uint64_t bits;
  value += 0.0;
  memcpy(&bits, &value, sizeof bits);
  return (bits ^ (bits >> 29)) * (0x9e3779b97f4a7c15ULL * std::uint64_t(2 * column + 1));
}

// How many different rows there are, and how many of those occur more than once.
struct Tally {
  Index distinct, repeated;
};

constexpr Index kFewestDistinct = 24;

// Discrete and rounded data repeat rows too. But they have few different rows, or else rows that
// share one side often differ in the other.
IB_SHARED IB_INLINE bool looks_repeated(Tally x, Tally y, Tally joint, Index n) {
  return joint.distinct > greater(kFewestDistinct, n / 16) &&
         5 * joint.repeated >= joint.distinct &&
         10 * (joint.distinct - greater(x.distinct, y.distinct)) <= joint.repeated;
}

}  // namespace ib::mi
