// The formulas of the KSG estimators (Kraskov, Stögbauer and Grassberger 2004), with a rule for
// ties that needs no jitter, ignores row order, and equals plain KSG where nothing is tied.
#pragma once

#include "information/samples.hpp"

namespace ib::mi {

// The distance between classes: more than any in standardised columns, and exact in float32.
constexpr double kClassGap = 0x1p40;

// Scales a live column to unit variance.
struct Standardiser {
  Centring centre;
  double scale;
  // Distances closer than this are equal but for rounding. Capped, or a column that varies only in
  // its last bits would make every distance a tie.
  double margin;

  // `sum` and `squares` are over the column's n centred values.
  IB_SHARED static Standardiser of(const Samples& samples, const Summary& column, double sum,
                                   double squares, Index n) {
    if (samples.classes) return {{1, 0}, kClassGap, 0};
    const Centring centre = Centring::of(column);
    const double scale = ::sqrt(n / (squares - sum * sum / n));
    const double largest = greater(-column.low, column.high) * centre.gain * scale;
    return {centre, scale, lesser(4 * samples.epsilon() * largest, 0x1p-10)};
  }
  IB_SHARED IB_INLINE double operator()(double value) const { return centre(value) * scale; }
};

// Algorithm 1 counts the rows within this of a row, which leaves out its k-th neighbour and
// whatever ties with it, but never the row's own copies.
template <class T>
IB_SHARED IB_INLINE T counting_radius(T kth_distance, T margin) {
  return greater(kth_distance - margin, margin);
}

// Algorithm 2 needs a k-th distance that is tied with neither the one before nor the one after.
// A row without one, or that shares its x or its y with another, takes algorithm 1's term. All
// other classes tie, however far apart their codes are.
template <class T>
IB_SHARED IB_INLINE bool untied(T before, T kth_distance, T after, T margin) {
  return kth_distance - before > margin && after - kth_distance > margin &&
         kth_distance < T(kClassGap);
}

// The rows around one row, itself included: jointly and in each margin.
struct Counts {
  Index joint, x, y;
};

// I = psi(n) + the mean of these terms.
template <class Psi>
IB_SHARED IB_INLINE double ksg_term(const Psi& psi, Counts counts) {
  return psi(counts.joint) - psi(counts.x) - psi(counts.y);
}

// Algorithm 2, where each margin is counted within the k neighbours' extent in it.
template <class Psi>
IB_SHARED IB_INLINE double ksg2_term(const Psi& psi, Index k, Counts counts) {
  return psi(k) - 1.0 / k - psi(counts.x - 1) - psi(counts.y - 1);
}

// A row is saturated if its few neighbours in x, in y and jointly are the same rows. Some always
// are, but if most are, the estimate reflects n and k alone.
IB_SHARED IB_INLINE bool is_saturated(Counts counts, Index k) {
  return counts.x == counts.joint && counts.y == counts.joint && counts.joint <= k + 1;
}
IB_SHARED IB_INLINE Status ksg_status(Index n_saturated, Index n) {
  return 2 * n_saturated > n ? Status::saturated : Status::ok;
}

}  // namespace ib::mi
