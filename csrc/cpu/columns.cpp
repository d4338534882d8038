#include "cpu/columns.hpp"

#include <algorithm>

#include "core/ksg.hpp"
#include "cpu/moments.hpp"

namespace ib::mi {

using runtime::Buffer;

Columns::Columns(runtime::Context& context, const Samples& samples, Index n)
    : samples(samples), n(n) {
  const Index width = samples.width;
  const RowChunks chunks(n, greater(Index(64), (1 << 17) / (width + 4)));
  Buffer<double> parts(chunks.count() * 3 * width);
  chunks.run(context, [&](Index chunk, Index first, Index last) {
    IB_DISPATCH(summarise)(samples.from(first), last - first, 0.5 / n,
                           parts.data() + chunk * 3 * width);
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

Standardised::Standardised(runtime::Context& context, const Columns& columns, Index zeros)
    : n(columns.n), width(columns.width()), values(n * width) {
  std::vector<Summary> summaries = columns.summaries;
  std::vector<Centring> centres;
  std::vector<double> sums(width), squares(width);
  for (Index c = 0; c < width; ++c) {
    summaries[c].half_mean *= double(n) / double(n + zeros);
    centres.push_back(Centring::of(summaries[c]));
    sums[c] = zeros * centres[c](0);
    squares[c] = sums[c] * centres[c](0);
  }
  for (Index row = 0; row < n; ++row) {
    if (row % 4096 == 4095) context.check();
    for (Index c = 0; c < width; ++c) {
      const double value = values[row * width + c] = columns.samples.at(row, columns.live[c]);
      sums[c] += centres[c](value);
      squares[c] += centres[c](value) * centres[c](value);
    }
  }
  std::vector<Standardiser> scales;
  for (Index c = 0; c < width; ++c) {
    scales.push_back(
        Standardiser::of(columns.samples, summaries[c], sums[c], squares[c], n + zeros));
    margin = greater(margin, scales[c].margin);
  }
  for (double* row = values.data(); row < values.data() + n * width; row += width) {
    for (Index c = 0; c < width; ++c) row[c] = scales[c](row[c]);
  }
}

}  // namespace ib::mi
