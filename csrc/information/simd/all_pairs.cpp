// The search of information/cpu/conditional/all_pairs.hpp. A row's distances to all those near it
// in z's first column are formed at once, and its k-th is found by bisection, since counting is all
// that vectors do quickly.
#include "information/cpu/conditional/all_pairs.hpp"

#include "common/cpu/buffer.hpp"
#include "information/simd/kd_walk.hpp"

namespace ib::IB_ISA {

using namespace kd;

namespace {

// The first of n places at which a test fails, given that it holds at all places before that.
template <class Test>
Index first_failure(Index n, const Test& holds) {
  Index low = 0;
  for (Index span = n + 1; span > 1; span -= span / 2) {
    low += holds(low + span / 2 - 1) ? span / 2 : 0;
  }
  return low;
}

// The points within `reach` of a row in z's first column, and a few more to fill whole vectors.
Range window_around(const ConditionalPoints& points, Index row, double reach) {
  constexpr Index kStep = ConditionalPoints::kPadding;
  const double* z = points.z.values[0];
  const Index first = first_failure(points.n, [&](Index i) { return z[row] - z[i] > reach; });
  const Index last = first_failure(points.n, [&](Index i) { return z[i] - z[row] <= reach; });
  return {first / kStep * kStep, round_up(last, kStep)};
}

// Raises the distance to each point of a window to its distance from `row` in some more columns.
void extend(const PointColumns& columns, Index row, Range window, const double* from, double* to) {
  const Index n = window.size();
  for (Index c = 0; c < columns.width; ++c, from = to) {
    const double *values = columns.values[c] + window.begin, own = columns.values[c][row];
    for (Index i = 0; i < n; i += kWide) {
      store(to + i, greater(load(from + i), magnitude(load(values + i) - own)));
    }
  }
}

Index count_up_to(const double* distances, Index n, double radius) {
  Vector<std::int64_t> counts[2] = {};
  for (Index i = 0; i < n; i += 2 * kWide) {
    counts[0] -= load(distances + i) <= radius;
    counts[1] -= load(distances + i + kWide) <= radius;
  }
  return sum_lanes(counts[0] + counts[1]);
}

double largest_up_to(const double* distances, Index n, double radius) {
  V largest[2] = {};
  for (Index i = 0; i < n; i += 2 * kWide) {
    for (int half = 0; half < 2; ++half) {
      const V distance = load(distances + i + half * kWide);
      largest[half] = greater(largest[half], distance <= radius ? distance : V{});
    }
  }
  return largest_lane(greater(largest[0], largest[1]));
}

// The distance to the k-th neighbour, given that `count` rows, which is more than k, are within
// `high`.
double kth_distance(const double* distances, Index n, Index k, double high, Index count) {
  // Past this many halvings, what is left to tell apart is most likely a run of ties.
  constexpr int kPlainSteps = 16;
  const Index wanted = k + 1;  // the row itself is the nearest
  double low = 0;
  for (int step = 0; count > wanted; ++step) {
    if (step >= kPlainSteps) {
      // If too few distances are below the largest one in reach, it is the answer.
      const double largest = largest_up_to(distances, n, high);
      if (largest == 0) return 0;
      high = bit_cast<double>(bit_cast<std::uint64_t>(largest) - 1);
      count = count_up_to(distances, n, high);
      if (count < wanted) return largest;
    }
    const double middle = (low + high) / 2;
    const Index within = count_up_to(distances, n, middle);
    if (within < wanted) {
      low = middle;
    } else {
      high = middle;
      count = within;
    }
  }
  return largest_up_to(distances, n, high);
}

}  // namespace

void count_all_pairs(const ConditionalPoints& points, Index k, Range rows,
                     ConditionalCounts* counts) {
  constexpr double kGrowth = 1.5, kMostReach = kClassGap / 2, kLeastGuess = 0.01, kMostGuess = 10;
  const Index most = round_up(points.n, ConditionalPoints::kPadding);
  const runtime::Buffer<double> zeros(most), z(most), xz(most), yz(most), joint(most);
  for (Index i = 0; i < most; ++i) zeros[i] = 0;
  double guess = 1;  // The columns have unit variance. The counts do not depend on this.
  for (Index row = rows.begin; row < rows.end; ++row) {
    Index n = 0, count = 0;
    double reach = greater(guess, points.margin);
    for (;; reach = lesser(kGrowth * reach, kMostReach)) {
      const Range window = window_around(points, row, reach);
      // A window of the same size is the same window.
      if (window.size() > n) {
        n = window.size();
        extend(points.z, row, window, zeros.data(), z.data());
        extend(points.x, row, window, z.data(), xz.data());
        extend(points.y, row, window, z.data(), yz.data());
        for (Index i = 0; i < n; i += kWide) store(&joint[i], greater(load(&xz[i]), load(&yz[i])));
      }
      count = count_up_to(joint.data(), n, reach);
      if (count > k || reach == kMostReach) break;
    }
    const double kth = count > k ? kth_distance(joint.data(), n, k, reach, count) : kInfinity;
    // The guess settles where one row in five needs a wider window.
    guess = lesser(greater(guess * (kth > guess ? 1.08 : 0.98), kLeastGuess), kMostGuess);
    const double radius = radius_within_class(kth, points.margin);
    const auto within = [&](const runtime::Buffer<double>& distances) {
      return count_up_to(distances.data(), n, radius);
    };
    counts[row] = {{within(joint), within(xz), within(yz)}, within(z)};
  }
}

}  // namespace ib::IB_ISA
