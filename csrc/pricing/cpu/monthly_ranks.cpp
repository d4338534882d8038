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

// Pearson's correlation of `ranks` and `others`, over rows where `values` and `others` are known.
double correlation(const float* values, const float* ranks, const float* others, Index size) {
  double n = 0, x = 0, y = 0, xx = 0, yy = 0, xy = 0;
  for (Index first = 0; first < size; first += kSumRows) {
    float dn = 0, dx = 0, dy = 0, dxx = 0, dyy = 0, dxy = 0;
#pragma omp simd reduction(+ : dn, dx, dy, dxx, dyy, dxy)
    for (Index i = first; i < lesser(first + kSumRows, size); ++i) {
      const float rank = ranks[i], other = others[i];
      const bool both = (values[i] == values[i]) & (other == other);
      const float a = both ? rank : 0.0f, b = both ? other : 0.0f;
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
  return n >= kLeastPairs && varies ? (n * xy - x * y) / std::sqrt(spread_x * spread_y) : NAN;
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

Index rank_months(runtime::Context& context, const RankJob& job) {
  Index widest = 0, present = 0;
  for (Index month = 0; month < job.n_months; ++month) {
    widest = greater(widest, job.offsets[month + 1] - job.offsets[month]);
  }
  const runtime::Buffer<double> values(widest);
  const runtime::Buffer<float> rounded(widest), ranks(widest);
  const runtime::Buffer<Key> keys(widest), spare(widest);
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
    present += n;
    job.correlations[month] =
        job.others ? correlation(rounded.data(), ranks.data(), job.others + first, size) : NAN;
    for (Index row = first, count; row < first + size; row += count) {
      count = lesser(kRankTile - row % kRankTile, first + size - row);
      std::copy_n(&ranks[row - first], count,
                  job.tiles + row / kRankTile * job.tile_stride + row % kRankTile);
    }
  }
  return present;
}

}  // namespace ib
