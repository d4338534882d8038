// Deals the rows into the strips that strips.hpp describes, and searches them.
#include "information/cpu/ksg/strips.hpp"

#include <cmath>
#include <vector>

namespace ib::mi {

using runtime::Buffer;

Buffer<StripDistances> search_strips(runtime::Context& context, const Ranked* x, const Ranked* y,
                                     const Index* partner, Index n) {
  // Strips of this many times √n rows are about as wide as a few neighbourhoods.
  constexpr double kRowsPerRoot = 3;
  constexpr Index kStripsPerTask = 16;
  const Index count = Index(std::sqrt(double(n)) / kRowsPerRoot);
  struct Member {
    Index strip, rank;  // by x
  };
  Buffer<Member> of_y_row(n);
  std::vector<Index> starts(count + 1, n);
  std::vector<double> low(count), high(count);
  for (Index strip = 0; strip < count; ++strip) {
    const Range ranks = piece(n, count, strip);
    starts[strip] = ranks.begin;
    low[strip] = x[ranks.begin].value;
    high[strip] = x[ranks.end - 1].value;
    for (Index i = ranks.begin; i < ranks.end; ++i) of_y_row[partner[x[i].row]] = {strip, i};
  }
  Buffer<double> x_values(n), y_values(n);
  Buffer<StripDistances> by_point(n), by_row(n);
  Buffer<Index> rows(n);
  std::vector<Index> next = starts;
  for (Index i = 0; i < n; ++i) {
    const Member member = of_y_row[y[i].row];
    const Index point = next[member.strip]++;
    x_values[point] = x[member.rank].value;
    y_values[point] = y[i].value;
    rows[point] = x[member.rank].row;
  }
  const Strips strips{count,       starts.data(),   low.data(),
                      high.data(), x_values.data(), y_values.data()};
  RowChunks(count, kStripsPerTask).run(context, [&](Index, Index strip, Index last) {
    for (; strip < last; ++strip) IB_DISPATCH(search_strip)(strips, strip, by_point.data());
  });
  for (Index point = 0; point < n; ++point) by_row[rows[point]] = by_point[point];
  return by_row;
}

}  // namespace ib::mi
