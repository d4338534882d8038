// Counts equal rows by their hashes, for the test in information/duplicate_rows.hpp.
#include "information/duplicate_rows.hpp"

#include "information/cpu/group.hpp"

namespace ib::mi {
namespace {

using Hash = std::uint64_t;

// A sample is the rows whose hash has zeros in some of its top bits, from this one up.
constexpr int kSampleShift = 48;
constexpr Index kSampleRows = 512, kSparsestSample = Index(1) << (64 - kSampleShift);

struct Slot {
  std::uint32_t tag;  // the half of the hash that does not give the place
  std::uint32_t rows;
};

// The counts for one in every `one_in` distinct rows, a power of two. It stops if the table fills.
template <class HashOf>
RowCounts count_rows(Index n, const HashOf& hash_of, Index one_in = 1) {
  const Hash skip = Hash(one_in - 1) << kSampleShift;
  Index size = 16;
  while (size < 2 * (n / one_in + 64)) size *= 2;
  std::vector<Slot> slots(size);
  RowCounts counts{};
  for (Index row = 0; row < n && 4 * counts.distinct < 3 * size; ++row) {
    const Hash hash = hash_of(row);
    if (hash & skip) continue;
    const auto tag = std::uint32_t(hash >> 32);
    Index at = Index(hash & (size - 1));
    while (slots[at].rows && slots[at].tag != tag) at = (at + 1) & (size - 1);
    slots[at].tag = tag;
    const Index earlier = slots[at].rows++;
    counts.distinct += earlier == 0;
    counts.repeated += earlier == 1;
    counts.pairs += earlier;
  }
  return counts;
}

}  // namespace

bool has_duplicate_rows(const Samples& x, const Samples& y, Index n) {
  // Pairs of labels recur by their nature.
  if (x.classes && y.classes) return false;
  // A few hundred of y's values, picked by their hash, are enough for the first test.
  Index one_in = 1;
  while (one_in * kSampleRows < n && one_in < kSparsestSample) one_in *= 2;
  const auto hash_y = [&](Index row) { return hash_row(y, row); };
  if (!may_have_duplicates(count_rows(n, hash_y, one_in))) return false;

  runtime::Buffer<Hash> hash_x(n);
  const RowCounts in_x = count_rows(n, [&](Index row) { return hash_x[row] = hash_row(x, row); });
  if (in_x.repeated == 0) return false;
  const RowCounts joint =
      count_rows(n, [&](Index row) { return random_bits(hash_x[row], hash_y(row)); });
  return looks_duplicated(in_x, count_rows(n, hash_y), joint, n);
}

}  // namespace ib::mi
