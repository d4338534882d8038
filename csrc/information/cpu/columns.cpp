// Summarises, sorts and standardises columns.
#include "information/cpu/columns.hpp"

#include <algorithm>
#include <cmath>

#include "information/cpu/moments.hpp"
#include "information/ksg.hpp"

namespace ib::mi {

using runtime::Buffer;

namespace {

constexpr Index kEntriesPerTask = 1 << 17;
constexpr Index kRowsPerCheck = 4096;  // between looks for an interrupt

// A sum in fixed point, 80 bits below a bound on the terms, which is the same in any order.
class FixedSum {
 public:
  explicit FixedSum(double bound) : gain_(std::ldexp(1.0, 39 - std::ilogb(bound))) {}

  void add(double term, Index copies) {
    const double scaled = term * gain_;
    const Index whole = Index(scaled), rest = Index((scaled - double(whole)) * 0x1p40);
    whole_ += Wide(whole) * copies;
    rest_ += Wide(rest) * copies;
  }
  double total() const { return (double(whole_) + double(rest_) * 0x1p-40) / gain_; }

 private:
  __extension__ typedef __int128 Wide;

  double gain_;
  Wide whole_ = 0, rest_ = 0;
};

// A column's centre and scale, from sums that do not depend on the order of the rows. The summary's
// mean does, and a change in its last bit could carry a distance across the margin of a tie.
Standardiser standardiser_of(const Samples& samples, Summary summary, const double* values, Index n,
                             Index stride, const Index* weights) {
  summary.half_mean = summary.low / 2;
  const Centring from_low = Centring::of(summary);
  const double reach = greater(from_low(summary.high), -from_low(summary.low));
  FixedSum sum(reach), squares(reach * reach);
  Index rows = 0;
  for (Index i = 0; i < n; ++i) {
    sum.add(from_low(values[i * stride]), weights ? weights[i] : 1);
    rows += weights ? weights[i] : 1;
  }
  summary.half_mean += sum.total() / rows / 2 / from_low.gain;
  const Centring centre = Centring::of(summary);
  for (Index i = 0; i < n; ++i) {
    const double value = centre(values[i * stride]);
    squares.add(value * value, weights ? weights[i] : 1);
  }
  const double left = sum.total() - rows * (centre.offset - from_low.offset);
  return Standardiser::of(samples, summary, left, squares.total(), rows);
}

}  // namespace

Columns::Columns(runtime::Context& context, const Samples& samples, Index n)
    : samples(samples), n(n) {
  const Index width = samples.width;
  const RowChunks chunks(n, greater(Index(64), kEntriesPerTask / (width + 4)));
  Buffer<double> parts(chunks.count() * 3 * width);
  chunks.run(context, [&](Index chunk, Index first, Index last) {
    IB_DISPATCH(summarise)
    (samples.from(first), last - first, 0.5 / n, parts.data() + chunk * 3 * width);
  });
  live.reserve(width);
  summaries.reserve(width);
  for (Index column = 0; column < width; ++column) {
    Summary summary;
    for (Index chunk = 0; chunk < chunks.count(); ++chunk) {
      const double* part = &parts[chunk * 3 * width + column];
      summary.merge({part[0], part[width], part[2 * width]});
    }
    finite &= summary.finite();
    if (!summary.live()) continue;
    live.push_back(column);
    summaries.push_back(summary);
  }
}

Buffer<Ranked> Columns::sorted(runtime::Context& context, Index column) const {
  Buffer<Ranked> items(n);
  RowChunks(n, kLightRows).run(context, [&](Index, Index row, Index last) {
    for (; row < last; ++row) items[row] = {samples.at(row, live[column]), row};
  });
  sort_ranked(context, items.data(), n,
              lesser(2 * summaries[column].half_mean, summaries[column].high));
  return items;
}

Standardised::Standardised(const Standardised& all, const std::vector<Index>& rows)
    : n(Index(rows.size())), width(all.width), values(n * width), margin(all.margin) {
  for (Index i = 0; i < n; ++i) std::copy_n(all[rows[i]], width, &values[i * width]);
}

Standardised::Standardised(const Standardised& a, const Standardised& b, const Index* partner)
    : n(a.n), width(a.width + b.width), values(n * width), margin(greater(a.margin, b.margin)) {
  for (Index i = 0; i < n; ++i) {
    std::copy_n(a[i], a.width, &values[i * width]);
    std::copy_n(b[partner ? partner[i] : i], b.width, &values[i * width + a.width]);
  }
}

Standardised::Standardised(runtime::Context& context, const Columns& columns, const Index* weights)
    : n(columns.n), width(columns.width()), values(n * width) {
  for (Index row = 0; row < n; ++row) {
    if (row % kRowsPerCheck == kRowsPerCheck - 1) context.check();
    for (Index c = 0; c < width; ++c) {
      values[row * width + c] = columns.samples.at(row, columns.live[c]);
    }
  }
  std::vector<Standardiser> scales;
  for (Index c = 0; c < width; ++c) {
    context.check();
    scales.push_back(
        standardiser_of(columns.samples, columns.summaries[c], &values[c], n, width, weights));
    margin = greater(margin, scales[c].margin);
  }
  for (double* row = values.data(); row < values.data() + n * width; row += width) {
    for (Index c = 0; c < width; ++c) row[c] = scales[c](row[c]);
  }
}

}  // namespace ib::mi
