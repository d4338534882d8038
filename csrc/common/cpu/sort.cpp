// A stable sort by radix or by buckets, and a quickselect whose pivot comes from a sample.
#include "common/cpu/sort.hpp"

#include <algorithm>
#include <utility>

#include "common/cpu/buffer.hpp"
#include "common/cpu/radix_sort.hpp"

namespace ib {
namespace {

using runtime::Buffer;

// The sizes from which a radix sort pays, and then one with wider digits.
constexpr Index kRadixFrom = 64, kWideDigitsFrom = 1024;

constexpr auto before = [](const Ranked& a, const Ranked& b) { return a.value < b.value; };

// A radix sort on the leading bits, packed with the position; a comparison sort then finishes the
// rare runs that those bits leave unsorted.
template <int Digit>
void sort_by_radix(runtime::Context& context, Ranked* items, Index n, double centre) {
  constexpr std::uint64_t kPositions = std::uint64_t(1) << (64 - Digit * kRadixPasses);
  if (n > Index(kPositions)) return std::stable_sort(items, items + n, before);

  Buffer<std::uint64_t> front(n), back(n);
  for (Index i = 0; i < n; ++i) {
    front[i] = sort_key(items[i].value - centre) / kPositions * kPositions + i;
  }
  const std::uint64_t* keys = radix_sort<Digit>(context, front.data(), back.data(), n);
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

void sort_serially(runtime::Context& context, Ranked* items, Index n, double centre) {
  if (std::is_sorted(items, items + n, before)) return;
  if (n < kRadixFrom) return std::stable_sort(items, items + n, before);
  if (n < kWideDigitsFrom) return sort_by_radix<8>(context, items, n, centre);
  sort_by_radix<11>(context, items, n, centre);
}

// Cuts buckets that fit the cache at a sample's quantiles, and sorts them in parallel.
void sort_in_buckets(runtime::Context& context, Ranked* items, Index n, double centre) {
  constexpr Index kMostBuckets = 256, kBucketItems = 8192, kSamples = 8;
  Index n_buckets = 2;
  while (n_buckets < kMostBuckets && n_buckets * kBucketItems < n) n_buckets *= 2;
  Buffer<Ranked> bucketed(n);
  for (Index i = 0; i < n_buckets * kSamples; ++i) bucketed[i] = items[random_bits(0, i) % n];
  sort_serially(context, bucketed.data(), n_buckets * kSamples, centre);
  double floors[kMostBuckets];
  for (Index b = 0; b < n_buckets; ++b) floors[b] = bucketed[b * kSamples].value;

  const RowChunks chunks(n, kLightRows);
  Buffer<std::uint8_t> buckets(n);
  Buffer<Index> memory(chunks.count() * n_buckets);
  const Matrix<Index> places{memory.data(), n_buckets};
  chunks.run(context, [&, n_buckets](Index chunk, Index i, Index last) {
    Index counts[kMostBuckets] = {};
    // Several bisections at once, without branches, so that their loads overlap.
    constexpr Index kLanes = 8;
    for (; i < last; i += kLanes) {
      double value[kLanes];
      Index b[kLanes] = {};
      for (Index j = 0; j < kLanes; ++j) value[j] = items[lesser(i + j, last - 1)].value;
      for (Index step = n_buckets / 2; step > 0; step /= 2) {
        for (Index j = 0; j < kLanes; ++j) b[j] += step & -Index(value[j] >= floors[b[j] + step]);
      }
      for (Index j = 0; j < kLanes && i + j < last; ++j) ++counts[buckets[i + j] = b[j]];
    }
    std::copy_n(counts, n_buckets, places[chunk]);
  });
  Index starts[kMostBuckets + 1] = {};
  for (Index b = 0, total = 0; b < n_buckets; ++b) {
    for (Index c = 0; c < chunks.count(); ++c) total += std::exchange(places[c][b], total);
    starts[b + 1] = total;
  }
  chunks.run(context, [&](Index chunk, Index i, Index last) {
    for (; i < last; ++i) bucketed[places[chunk][buckets[i]]++] = items[i];
  });
  runtime::parallel_for(context, n_buckets, [&](Index b, int) {
    const Index size = starts[b + 1] - starts[b];
    std::copy_n(&bucketed[starts[b]], size, items + starts[b]);
    sort_serially(context, items + starts[b], size, floors[b]);
  });
}

// Moves the items that pass to the front, with no branch on the data, and returns their number.
template <class Test>
Index partition(Ranked* items, Index n, const Test& passes) {
  Index front = 0;
  for (Index i = 0; i < n; ++i) {
    const Ranked item = items[i];
    items[i] = items[front];
    items[front] = item;
    front += passes(item.value);
  }
  return front;
}

}  // namespace

void sort_ranked(runtime::Context& context, Ranked* items, Index n, double centre) {
  if (n > 2 * kLightRows) return sort_in_buckets(context, items, n, centre);
  sort_serially(context, items, n, centre);
}

Run select_ranked(Ranked* items, Index n, Index wanted) {
  for (Index first = 0, last = n, round = 0;; ++round) {
    constexpr Index kMostSamples = 31, kFewItems = 256;
    const Index size = last - first, n_samples = size > kFewItems ? kMostSamples : 3;
    double samples[kMostSamples];
    for (Index i = 0; i < n_samples; ++i) {
      samples[i] = items[first + Index(random_unit(round, i) * double(size - 1))].value;
    }
    double* chosen = samples + (wanted - first) * n_samples / size;
    std::nth_element(samples, chosen, samples + n_samples);
    const double pivot = *chosen;
    const Index below = first + partition(items + first, size, [=](double v) { return v < pivot; });
    if (wanted < below) {
      last = below;
    } else if (below > first) {
      first = below;
    } else {
      first += partition(items + first, size, [=](double v) { return v == pivot; });
      if (wanted < first) return {below, first};
    }
  }
}

}  // namespace ib
