#include "information/cpu/distinct_rows.hpp"

#include <cmath>

#include "information/duplicate_rows.hpp"

namespace ib::mi {
namespace {

using Key = std::uint64_t;

// same(row, stored) says whether a row equals the one stored there, which has its key.
template <class KeyOf, class Same>
bool code_rows(runtime::Context& context, DistinctRows& found, Index n, const KeyOf& key_of,
               const Same& same) {
  const Index most = Index(2 * std::sqrt(double(n)));
  int bits = 4;
  while (Index(1) << bits < 8 * most) ++bits;
  const Key mask = (Key(1) << bits) - 1;
  std::vector<std::int32_t> slots(mask + 1, -1);
  const runtime::Buffer<Key> keys(most);
  const runtime::Buffer<Index> examples(most);
  std::uint32_t* codes = found.of_row.reserve(n);
  const Index* order = found.samples.order;
  std::int32_t count = 0;
  for (Index row = 0; row < n; ++row) {
    if (row % 65536 == 65535) context.check();
    const Key key = key_of(row);
    Key at = (key ^ key >> 32) * 0x9e3779b97f4a7c15 >> (64 - bits);
    std::int32_t code;
    while ((code = slots[at]) >= 0 && !(keys[code] == key && same(row, examples[code]))) {
      at = (at + 1) & mask;
    }
    if (code < 0) {
      if (count == most) return false;
      code = slots[at] = count++;
      keys[code] = key, examples[code] = order ? order[row] : row;
    }
    codes[row] = code;
  }
  found.sizes.resize(count);
  for (Index row = 0; row < n; ++row) ++found.sizes[codes[row]];
  found.examples.assign(examples.data(), examples.data() + count);
  return true;
}

// A lone value is its own key.
template <class T>
bool code_as(runtime::Context& context, DistinctRows& found, Index n) {
  const Samples samples = found.samples;
  if (samples.width == 1) {
    const auto value = [=](Index row) { return bit_cast<Key>(*samples.row<T>(row) + 0.0); };
    return code_rows(context, found, n, value, [](Index, Index) { return true; });
  }
  const auto same = [=](Index row, Index stored) {
    const T* other = static_cast<const T*>(samples.data) + stored * samples.stride;
    return std::equal(other, other + samples.width, samples.row<T>(row));
  };
  return code_rows(
      context, found, n, [=](Index row) { return hash_row(samples, row); }, same);
}

}  // namespace

std::optional<DistinctRows> DistinctRows::find(runtime::Context& context, const Samples& samples,
                                               Index n) {
  DistinctRows found{samples, {}, {}, {}};
  if (!(samples.float32 ? code_as<float> : code_as<double>)(context, found, n)) return std::nullopt;
  return found;
}

Columns DistinctRows::columns(runtime::Context& context) const {
  Samples rows = samples;
  rows.order = examples.data();
  return {context, rows, count()};
}

}  // namespace ib::mi
