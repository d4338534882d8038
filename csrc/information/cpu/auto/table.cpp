// The table candidate: where both sides have few distinct rows, the information in their table of
// counts, adjusted for chance as in class_labels.cpp.
#include "information/cpu/auto/candidates.hpp"
#include "information/cpu/contingency.hpp"

namespace ib::mi::automatic {
namespace {

// How many of the keys occur once, twice, and so on.
Contingency::Sizes sizes_of(std::vector<Index> keys) {
  std::sort(keys.begin(), keys.end());
  Contingency::Sizes sizes;
  for (auto first = keys.begin(); first != keys.end();) {
    const auto last = std::upper_bound(first, keys.end(), *first);
    ++sizes[last - first];
    first = last;
  }
  return sizes;
}

Partition partition_of(const Variable& side) {
  return {std::vector<Index>(side.codes.begin(), side.codes.end()), side.n_distinct()};
}

}  // namespace

std::vector<Estimate> table_estimates(const Group& group, const Variable& x, const Variable& y) {
  const Contingency table(group, unbiased_count_log_count, partition_of(x), partition_of(y));
  const AdjustedInformation information(table, group.n());
  const double deviation = table_deviation(x.n_distinct(), y.n_distinct(), group.n());
  std::vector<Estimate> estimates;
  for (Index draw = 0; draw < group.n_draws(); ++draw) {
    estimates.push_back({Candidate::table, information(table.observed(draw)), deviation});
  }
  return estimates;
}

// Each value of z has a table of its own, and counts by its share of the rows.
Estimate table_estimate(const Group& group, const Variable& x, const Variable& y, const Variable& z,
                        const Index* partner) {
  struct Stratum {
    std::vector<Index> x, y, both;
  };
  std::vector<Stratum> strata(z.n_distinct());
  for (Index row = 0; row < group.n(); ++row) {
    Stratum& stratum = strata[z.codes[row]];
    stratum.x.push_back(x.codes[row]);
    stratum.y.push_back(y.codes[partner[row]]);
    stratum.both.push_back(stratum.x.back() * y.n_distinct() + stratum.y.back());
  }
  double total = 0;
  for (const Stratum& stratum : strata) {
    const Index n = Index(stratum.x.size());
    const Contingency table(group.context, unbiased_count_log_count, sizes_of(stratum.x),
                            sizes_of(stratum.y));
    total += n * AdjustedInformation(table, n)(table.total(sizes_of(stratum.both)));
  }
  const double deviation = table_deviation(x.n_distinct(), y.n_distinct(), group.n());
  return {Candidate::table, total / group.n(), deviation * ::sqrt(double(z.n_distinct()))};
}

bool estimate_sparse_table(const Group& group, Index column, const Variable& y) {
  const Index n = group.n();
  if (!y.may_be_labels || !table_suffices(2, y.n_distinct(), n)) return false;
  const SparsePattern& pattern = *group.problem.sparse;
  // For each value of the column, its rows in each class. Zero starts with all of them.
  std::map<double, std::vector<Row>> counts{{0.0, y.sizes}};
  for (Index i = pattern.starts[column]; i < pattern.starts[column + 1]; ++i) {
    const Row label = y.codes[pattern.rows[i]];
    --counts[0.0][label];
    ++counts.try_emplace(group.problem.matrix->at(i, 0), y.n_distinct()).first->second[label];
    if (!table_suffices(Index(counts.size()), y.n_distinct(), n)) return false;
  }
  Contingency::Sizes x_sizes, y_sizes, cell_sizes;
  std::vector<Row> value_sizes;
  for (const Row size : y.sizes) ++y_sizes[size];
  for (const auto& [value, cells] : counts) {
    const Row size = std::accumulate(cells.begin(), cells.end(), Row(0));
    if (size == 0) continue;
    value_sizes.push_back(size);
    ++x_sizes[size];
    for (const Row cell : cells) ++cell_sizes[cell];
  }
  if (value_sizes.size() == 1) return true;
  const Contingency table(group.context, unbiased_count_log_count, x_sizes, y_sizes);
  const double value = AdjustedInformation(table, n)(table.total(cell_sizes));
  group.results.live[column] = 1;
  group.results.values[column] = std::min({value, entropy_of(value_sizes), entropy_of(y.sizes)});
  group.set_chosen(column, std::int8_t(Candidate::table));
  return true;
}

}  // namespace ib::mi::automatic
