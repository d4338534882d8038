// The search of information/cpu/ksg/strips.hpp. A few points that are next to each other in a strip
// search together, one in each lane, and keep their nearest distances in registers.
#include "information/cpu/ksg/strips.hpp"
#include "information/simd/any_less.hpp"
#include "information/simd/kd_walk.hpp"

namespace ib::IB_ISA {

using namespace kd;

void search_strip(const Strips& strips, Index home, StripDistances* distances) {
  constexpr int kLast = kStripNeighbours;
  const double *x = strips.x, *y = strips.y;
  // In each strip, where the last scan began. The queries rise in y, so it only moves up.
  runtime::Buffer<Index> cursors(strips.count);
  for (Index strip = 0; strip < strips.count; ++strip) cursors[strip] = strips.starts[strip];

  const Index end = strips.starts[home + 1];
  for (Index next = strips.starts[home]; next < end; next += kWide) {
    const Index first = lesser(next, end - kWide);
    const V query_x = load(x + first), query_y = load(y + first);
    V nearest[kLast + 1];  // in rising order; the first is the point itself
    for (V& distance : nearest) distance = splat(kInfinity);
    const auto visit = [&](Index point) {
      const V distance = greater(magnitude(query_x - x[point]), magnitude(query_y - y[point]));
      for (int i = kLast; i > 0; --i) {
        nearest[i] = lesser(nearest[i], greater(nearest[i - 1], distance));
      }
      nearest[0] = lesser(nearest[0], distance);
    };
    // Returns false if the whole strip, which is `gap` away in x, is too far.
    const auto scan = [&](Index strip, V gap) __attribute__((always_inline)) {
      if (!any_less(gap, nearest[kLast])) return false;
      const Index bottom = strips.starts[strip], top = strips.starts[strip + 1];
      Index from = strip == home ? first + kWide / 2 : cursors[strip];
      while (from < top && y[from] < y[first + kWide / 2]) ++from;
      cursors[strip] = from;
      const auto may_be_near = [&](V y_gap) {
        return any_less(greater(gap, y_gap), nearest[kLast]);
      };
      for (Index at = from; at < top && may_be_near(y[at] - query_y); ++at) visit(at);
      for (Index at = from - 1; at >= bottom && may_be_near(query_y - y[at]); --at) visit(at);
      return true;
    };
    scan(home, V{});
    for (Index strip = home + 1; strip < strips.count; ++strip) {
      if (!scan(strip, strips.low[strip] - query_x)) break;
    }
    for (Index strip = home - 1; strip >= 0; --strip) {
      if (!scan(strip, query_x - strips.high[strip])) break;
    }
    double found[kLast + 1][kWide];
    for (int i = 0; i <= kLast; ++i) store(found[i], nearest[i]);
    for (int lane = 0; lane < kWide; ++lane) {
      for (int i = 0; i <= kLast; ++i) distances[first + lane].to[i] = found[i][lane];
    }
  }
}

}  // namespace ib::IB_ISA
