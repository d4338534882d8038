// Ranks a side's columns, and numbers its distinct rows.
#include "information/cpu/auto/variable.hpp"

#include <cmath>
#include <numeric>

#include "common/cpu/hash_codes.hpp"
#include "common/cpu/radix_sort.hpp"

namespace ib::mi::automatic {
namespace {

// The rows in rising order of a live column. Those at its lowest value, which are half of a ReLU
// unit's and most of a sparse column's, go straight to the front and are not sorted.
runtime::Buffer<Ranked> sorted_column(Context& context, const Columns& columns, Index column) {
  const Samples samples = columns.samples.column(columns.live[column]);
  const Summary summary = columns.summaries[column];
  runtime::Buffer<Ranked> items(columns.n);
  Index front = 0, back = columns.n - 1;
  for (Index row = 0; row < columns.n; ++row) {
    const double value = samples.at(row, 0);
    // Writing to both ends saves a branch that could not be predicted.
    items[front] = items[back] = {value, row};
    const bool lowest = value == summary.low;
    front += lowest;
    back -= !lowest;
  }
  sort_ranked(context, &items[front], columns.n - front,
              lesser(2 * summary.half_mean, summary.high));
  return items;
}

}  // namespace

Variable::Variable(Context& context, const Columns& columns, Reading reading)
    : columns(columns), labels(reading == Reading::labels), codes(columns.n) {
  rank_columns(context);
  if (width() > 1) {
    labels = reading == Reading::from_data && code_one_hot();
    if (!labels) code_rows(context);
  }
  discrete = labels || is_discrete(n_distinct(), n());
  may_be_labels = discrete && reading != Reading::numbers;
}

void Variable::rank_columns(Context& context) {
  doubled_ranks_.reserve(width() * n());
  const auto rank = [&](Index column) {
    const runtime::Buffer<Ranked> sorted = sorted_column(context, columns, column);
    write_doubled_ranks(sorted.data(), n(), doubled_ranks(column));
    if (width() == 1) code_runs(sorted.data());
  };
  for_each_item(context, width(), n(), rank);
}

void Variable::code_runs(const Ranked* sorted) {
  sizes.reserve(n());
  for_each_run(sorted, n(), [&](Index first, Index last) {
    for (Index i = first; i < last; ++i) codes[sorted[i].row] = Row(sizes.size());
    sizes.push_back(Row(last - first));
  });
}

// If every column has two values, and no row has the higher one twice, numbers the rows by the
// column in which they have it. They then get the codes that integer labels would.
bool Variable::code_one_hot() {
  if (2 * width() > n()) return false;
  const Row no_column = Row(width());
  std::fill(codes.begin(), codes.end(), no_column);
  std::vector<Row> counts(width() + 1);
  for (Index column = 0; column < width(); ++column) {
    const Row* ranks = doubled_ranks(column);
    const auto [low, high] = std::minmax_element(ranks, ranks + n());
    for (Index row = 0; row < n(); ++row) {
      if (ranks[row] == *low) continue;
      if (ranks[row] != *high || codes[row] != no_column) return false;
      codes[row] = Row(column);
    }
  }
  for (const Row code : codes) ++counts[code];
  if (counts.back() == 0) counts.pop_back();
  sizes = std::move(counts);
  return true;
}

// Numbers the rows by a hash of their ranks.
void Variable::code_rows(Context& context) {
  runtime::Buffer<Ranked> items(n());
  RowChunks(n(), /*fewest_rows=*/4096).run(context, [&](Index, Index first, Index last) {
    std::vector<HashCodes::Key> hashes(last - first);
    for (Index column = 0; column < width(); ++column) {
      const Row* ranks = doubled_ranks(column) + first;
      for (Index i = 0; i < last - first; ++i) hashes[i] = HashCodes::mix(hashes[i] + ranks[i]);
    }
    for (Index row = first; row < last; ++row) {
      items[row] = {random_unit(hashes[row - first], 0), row};
    }
  });
  sort_ranked(context, items.data(), n(), 0);
  code_runs(items.data());
}

Variable variable_of(Context& context, const Columns& columns, bool numbers) {
  const Reading unless_labels = numbers ? Reading::numbers : Reading::from_data;
  return {context, columns, columns.samples.classes ? Reading::labels : unless_labels};
}

void write_doubled_ranks(const Ranked* sorted, Index n, Row* ranks) {
  // Each row is packed with its rank, so that the scattered writes can go in batches.
  runtime::Buffer<std::uint64_t> packed(n);
  for_each_run(sorted, n, [&](Index first, Index last) {
    for (Index i = first; i < last; ++i) packed[i] = sorted[i].row << 32 | (first + last + 1);
  });
  in_batches(
      packed.data(), n, [](std::uint64_t both) { return Index(both >> 32); },
      [&](std::uint64_t both, Index row) { ranks[row] = Row(both); });
}

double ceiling_of(const Variable& side) {
  return side.discrete ? entropy_of(side.sizes) : kInfinity;
}

double entropy_of(const std::vector<Row>& sizes) {
  const double n = std::accumulate(sizes.begin(), sizes.end(), 0.0);
  double entropy = 0;
  for (const Row size : sizes) entropy -= size / n * std::log(size / n);
  // Rounding must not carry equal classes past the logarithm of their number.
  return lesser(entropy, std::log(double(sizes.size())));
}

std::vector<Row> sorted_by(const std::vector<Row>& rows, const std::vector<Row>& keys,
                           Index n_keys) {
  std::vector<Row> next(n_keys + 1), sorted(rows.size());
  for (const Row row : rows) ++next[keys[row] + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  for (const Row row : rows) sorted[next[keys[row]]++] = row;
  return sorted;
}

}  // namespace ib::mi::automatic
