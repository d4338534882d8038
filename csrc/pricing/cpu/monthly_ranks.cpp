// A month is sorted by radix on the leading bits of its values. Dropping bits keeps the order, so
// only values whose leading bits are equal are then compared in full, and the ranks are exact.
#include "pricing/cpu/monthly_ranks.hpp"

#include <algorithm>
#include <cmath>

#include "common/cpu/buffer.hpp"
#include "common/cpu/radix_sort.hpp"

namespace ib {
namespace {

using Key = std::uint64_t;

// Fewer pairs than this say nothing about a correlation.
constexpr double kLeastPairs = 5;
// From this many rows on, wide digits repay their larger tables.
constexpr Index kManyRows = 2048;
// A key holds a value's leading bits, and then its position in the month, as key % kPositions.
constexpr Key kPositions = Key(1) << 31;
// Sums of this many ranks lose nothing that matters in float32.
constexpr Index kSumRows = 64;
// A column is constant if its variance is below this share of its mean square.
constexpr double kLeastVariance = 1e-5;

constexpr Correlation kNoCorrelation{NAN, 0};

Correlation correlation(const float* values, const float* others, Index size) {
  double n = 0, x = 0, y = 0, xx = 0, yy = 0, xy = 0;
  for (Index first = 0; first < size; first += kSumRows) {
    float dn = 0, dx = 0, dy = 0, dxx = 0, dyy = 0, dxy = 0;
#pragma omp simd reduction(+ : dn, dx, dy, dxx, dyy, dxy)
    for (Index i = first; i < lesser(first + kSumRows, size); ++i) {
      const float value = values[i], other = others[i];
      const bool both = (value == value) & (other == other);
      const float a = both ? value : 0.0f, b = both ? other : 0.0f;
      dn += both ? 1.0f : 0.0f;
      dx += a;
      dy += b;
      dxx += a * a;
      dyy += b * b;
      dxy += a * b;
    }
    n += dn;
    x += dx;
    y += dy;
    xx += dxx;
    yy += dyy;
    xy += dxy;
  }
  const double spread_x = n * xx - x * x, spread_y = n * yy - y * y;
  const bool varies = spread_x > kLeastVariance * n * xx && spread_y > kLeastVariance * n * yy;
  if (n < kLeastPairs || !varies) return kNoCorrelation;
  return {(n * xy - x * y) / std::sqrt(spread_x * spread_y), Index(n)};
}

// Writes the ranks of the n values whose positions the keys hold.
template <int Digit>
void midranks(runtime::Context& context, Key* keys, Key* spare, Index n, const double* values,
              float* ranks) {
  constexpr int kUnsorted = 64 - kRadixPasses * Digit;
  keys = radix_sort<Digit>(context, keys, spare, n);
  const auto value = [&](Key key) { return values[key % kPositions]; };
  const double scale = 1.0 / double(n + 1);
  for (Index first = 0, last = 1; first < n; first = last++) {
    bool differ = false;
    for (; last < n && (keys[last] ^ keys[first]) >> kUnsorted == 0; ++last) {
      differ |= value(keys[last]) != value(keys[first]);
    }
    if (last == first + 1) {
      ranks[keys[first] % kPositions] = float(double(first + last - n) * scale);
      continue;
    }
    if (differ)
      std::sort(keys + first, keys + last, [&](Key a, Key b) { return value(a) < value(b); });
    for (Index end; first < last; first = end) {
      end = differ ? first + 1 : last;
      while (end < last && value(keys[end]) == value(keys[first])) ++end;
      const float rank = float(double(first + end - n) * scale);
      for (Index i = first; i < end; ++i) ranks[keys[i] % kPositions] = rank;
    }
  }
}

}  // namespace

void rank_months(runtime::Context& context, const RankJob& job) {
  Index widest = 0;
  for (Index month = 0; month < job.n_months; ++month) {
    widest = greater(widest, job.offsets[month + 1] - job.offsets[month]);
  }
  const runtime::Buffer<double> values(widest);
  const runtime::Buffer<float> rounded(widest), ranks(widest);
  const runtime::Buffer<Key> keys(widest), spare(widest);
  // Two months' ranks, with NaN for a missing value, and also at place −1 for a new stock.
  const runtime::Buffer<float> two_months(2 * (widest + 1)), changes(widest);
  float* current = two_months.data() + 1;
  float* earlier = current + widest + 1;
  current[-1] = earlier[-1] = NAN;
  for (Index month = 0; month < job.n_months; ++month) {
    context.check();
    const Index first = job.offsets[month], size = job.offsets[month + 1] - first;
    Index n = 0;
    for (Index i = 0; i < size; ++i) values[i] = job.column[job.rows[first + i]];
    for (Index i = 0; i < size; ++i) rounded[i] = float(values[i]);
    for (Index i = 0; i < size; ++i) spare[i] = sort_key(rounded[i]) / kPositions * kPositions + i;
    // Keeps the n keys that are not NaN, which lies beyond the infinity of either sign.
    const Key lowest = sort_key(-INFINITY) / kPositions;
    const Key span = sort_key(INFINITY) / kPositions - lowest;
    in_batches(
        spare.data(), size,
        [&](Key key) { return std::exchange(n, n + (key / kPositions - lowest <= span)); },
        [out = keys.data()](Key key, Index at) { out[at] = key; });
    std::fill_n(ranks.data(), size, 0.0f);
    if (n > 1) {
      (n < kManyRows ? midranks<8> : midranks<11>)(context, keys.data(), spare.data(), n,
                                                   values.data(), ranks.data());
    }
    MonthSummary& summary = job.summaries[month];
    summary = {n, kNoCorrelation, kNoCorrelation};
    if (job.others) {
#pragma omp simd
      for (Index i = 0; i < size; ++i) {
        const float rank = ranks[i];
        current[i] = rounded[i] == rounded[i] ? rank : NAN;
      }
      for (Index i = 0; i < size; ++i) changes[i] = current[i] - earlier[job.previous[first + i]];
      summary.level = correlation(current, job.others + first, size);
      summary.change = correlation(changes.data(), job.others + first, size);
      std::swap(current, earlier);
    }
    for (Index row = first, count; row < first + size; row += count) {
      count = lesser(kRankTile - row % kRankTile, first + size - row);
      std::copy_n(&ranks[row - first], count,
                  job.tiles + row / kRankTile * job.tile_stride + row % kRankTile);
    }
  }
}

}  // namespace ib
