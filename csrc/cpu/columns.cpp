#include "cpu/columns.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/ksg.hpp"
#include "cpu/moments.hpp"

namespace ib::mi {

using runtime::Buffer;

// A radix sort on the leading bits, packed with the position; a comparison sort then finishes the
// rare runs that those bits leave unsorted.
void sort_ranked(runtime::Context& context, Ranked* items, Index n, double centre) {
  const auto before = [](const Ranked& a, const Ranked& b) { return a.value < b.value; };
  constexpr int kDigit = 11, kPasses = 3, kPosition = 64 - kDigit * kPasses;
  constexpr std::uint64_t kDigits = 1 << kDigit, kPositions = std::uint64_t(1) << kPosition;
  if (n < 128 || n > Index(kPositions)) return std::stable_sort(items, items + n, before);

  Buffer<std::uint64_t> front(n), back(n);
  std::uint64_t *keys = front.data(), *spare = back.data();
  std::uint32_t starts[kPasses][kDigits] = {};
  const auto digit = [](std::uint64_t key, int pass) {
    return (key >> (kPosition + pass * kDigit)) % kDigits;
  };
  for (Index i = 0; i < n; ++i) {
    const double value = (items[i].value - centre) + 0.0;
    std::uint64_t bits;
    std::memcpy(&bits, &value, sizeof bits);
    bits ^= std::uint64_t(std::int64_t(bits) >> 63) | (std::uint64_t(1) << 63);
    keys[i] = bits - bits % kPositions + i;
    for (int pass = 0; pass < kPasses; ++pass) ++starts[pass][digit(bits, pass)];
  }
  for (int pass = 0; pass < kPasses; ++pass) {
    context.check();
    std::uint32_t* start = starts[pass];
    if (start[digit(keys[0], pass)] == n) continue;
    for (std::uint32_t d = 0, total = 0; d < kDigits; ++d) total += std::exchange(start[d], total);
    for (Index i = 0; i < n; ++i) spare[start[digit(keys[i], pass)]++] = keys[i];
    std::swap(keys, spare);
  }
  context.check();
  Buffer<Ranked> given(n);
  std::copy_n(items, n, given.data());
  for (Index i = 0; i < n; ++i) items[i] = given[keys[i] % kPositions];
  context.check();
  const auto same = [&](Index a, Index b) { return (keys[a] ^ keys[b]) < kPositions; };
  for (Index i = 1; i < n; ++i) {
    if (!before(items[i], items[i - 1])) continue;
    Index first = i - 1;
    while (first > 0 && same(first - 1, i)) --first;
    while (i + 1 < n && same(first, i + 1)) ++i;
    if (i == first + 1) {
      std::swap(items[first], items[i]);
    } else {
      std::stable_sort(items + first, items + i + 1, before);
    }
  }
}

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
  for (Index row = 0; row < n; ++row) items[row] = {samples.at(row, live[column]), row};
  sort_ranked(context, items.data(), n,
              lesser(2 * summaries[column].half_mean, summaries[column].high));
  return items;
}

Standardised::Standardised(runtime::Context& context, const Columns& columns)
    : n(columns.n), width(columns.width()), values(n * width) {
  std::vector<Centring> centres;
  for (const Summary& summary : columns.summaries) centres.push_back(Centring::of(summary));
  std::vector<double> sums(width), squares(width);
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
        Standardiser::of(columns.samples, columns.summaries[c], sums[c], squares[c], n));
    margin = greater(margin, scales[c].margin);
  }
  for (double* row = values.data(); row < values.data() + n * width; row += width) {
    for (Index c = 0; c < width; ++c) row[c] = scales[c](row[c]);
  }
}

}  // namespace ib::mi
