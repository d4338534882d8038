// Hashes the rows in one pass, and stops as soon as too many are distinct.
#include "information/cpu/distinct_rows.hpp"

#include <cmath>

#include "common/cpu/hash_codes.hpp"
#include "information/duplicate_rows.hpp"

namespace ib::mi {
namespace {

constexpr Index kRowsPerCheck = 65536;  // between looks for an interrupt

// The value of a single column is its own key, so that equal keys need no comparison.
template <class T, bool kOneColumn>
std::optional<DistinctRows> code_rows(runtime::Context& context, const Samples samples, Index n) {
  const Index most = Index(2 * std::sqrt(double(n)));
  DistinctRows found{samples, {}, {}, {}};
  std::uint32_t* codes = found.of_row.reserve(n);
  HashCodes table;
  for (Index row = 0; row < n; ++row) {
    if (row % kRowsPerCheck == kRowsPerCheck - 1) context.check();
    const T* values = samples.row<T>(row);
    const auto key = kOneColumn ? bit_cast<HashCodes::Key>(*values + 0.0) : hash_row(samples, row);
    const Index code = table.code(key, row, [&](Index earlier) {
      return kOneColumn || std::equal(values, values + samples.width, samples.row<T>(earlier));
    });
    if (code == most) return std::nullopt;
    codes[row] = std::uint32_t(code);
  }
  found.sizes.resize(table.count());
  for (Index row = 0; row < n; ++row) ++found.sizes[codes[row]];
  for (const Index row : table.first_rows()) {
    found.examples.push_back(samples.order ? samples.order[row] : row);
  }
  return found;
}

}  // namespace

std::optional<DistinctRows> DistinctRows::find(runtime::Context& context, const Samples& samples,
                                               Index n) {
  const auto narrow = samples.float32 ? code_rows<float, true> : code_rows<double, true>;
  const auto wide = samples.float32 ? code_rows<float, false> : code_rows<double, false>;
  return (samples.width == 1 ? narrow : wide)(context, samples, n);
}

Columns DistinctRows::columns(runtime::Context& context) const {
  Samples rows = samples;
  rows.order = examples.data();
  return {context, rows, count()};
}

}  // namespace ib::mi
