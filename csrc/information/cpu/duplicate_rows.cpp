#include "information/duplicate_rows.hpp"

#include "information/cpu/group.hpp"

namespace ib::mi {
namespace {

using Hash = std::uint64_t;

struct Slot {
  std::uint32_t tag;  // the half of the hash that does not give the place
  std::uint32_t rows;
};

// Counts the rows whose hash has no bit of `skip`, with open addressing.
template <class HashOf>
Tally tally(Index n, const HashOf& hash_of, Hash skip = 0) {
  Index size = 16;
  while (size < 2 * (n / Index((skip >> 48) + 1) + 64)) size *= 2;
  std::vector<Slot> slots(size);
  Tally counts{};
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

bool has_repeated_rows(const Samples& x, const Samples& y, Index n) {
  // Pairs of labels recur by their nature.
  if (x.classes && y.classes) return false;
  // A few hundred of y's values, picked by their hash, are enough for the first test.
  Hash thinning = 1;
  while (Index(thinning) * 512 < n && thinning < 0x10000) thinning *= 2;
  const auto hash_y = [&](Index row) { return hash_row(y, row); };
  if (!may_be_repeated(tally(n, hash_y, (thinning - 1) << 48))) return false;

  runtime::Buffer<Hash> hash_x(n);
  const Tally in_x = tally(n, [&](Index row) { return hash_x[row] = hash_row(x, row); });
  if (in_x.repeated == 0) return false;
  const Tally joint = tally(n, [&](Index row) { return random_bits(hash_x[row], hash_y(row)); });
  return looks_repeated(in_x, tally(n, hash_y), joint, n);
}

}  // namespace ib::mi
