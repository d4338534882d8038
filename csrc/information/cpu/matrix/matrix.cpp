// The mutual information of every column with every column. Each entry is what the estimator gives
// for that pair alone, but a column is ranked or indexed only once.
#include <cmath>

#include "information/cpu/auto/sample.hpp"
#include "information/cpu/matrix/column_pairs.hpp"
#include "information/linear.hpp"

namespace ib::mi {
namespace {

// Between single columns the copula estimate is a function of the correlation of their normal
// scores, so one product gives them all.
void estimate_copula(const ColumnPairs& pairs) {
  using namespace automatic;
  Context& context = pairs.context;
  const Index n = pairs.n, n_columns = Index(pairs.columns.size());
  const RankTables tables(context, n);
  const Dense scores(n_columns, n);
  runtime::parallel_for(context, n_columns, [&](Index c, int) {
    if (pairs.columns[c]->width() == 0) return void(std::fill_n(scores[c], n, 0.0));
    const runtime::Buffer<Ranked> sorted = pairs.columns[c]->sorted(context, 0);
    runtime::Buffer<Row> ranks(n);
    write_doubled_ranks(sorted.data(), n, ranks.data());
    for (Index row = 0; row < n; ++row) scores[c][row] = tables.normal_scores[ranks[row]];
    standardise(context, scores.row_range({c, c + 1}));
  });
  const Block x = scores.first_rows(pairs.n_x), y = scores.row_range({pairs.first_y, n_columns});
  const Dense products = (pairs.first_y == 0 ? symmetric_products : row_products)(context, x, y);
  const double chance = n > 2 ? chance_level(n, 1, 1) : NAN;
  for_each_item(context, x.rows, y.rows, [&](Index i) {
    for (Index j = 0; j < y.rows; ++j) {
      if (!pairs.columns[i]->width() || !pairs.columns[pairs.first_y + j]->width()) continue;
      const double correlation = products[i][j] / n;
      const double unexplained = greater(1 - correlation * correlation, kCollinear);
      pairs.values[i][j] = -0.5 * (std::log(unexplained) + chance);
    }
  });
}

// The other methods take one y at a time, with the columns of x as layers.
void estimate_by_target(const ColumnPairs& pairs, const std::vector<Samples>& x) {
  runtime::parallel_for(pairs.context, pairs.n_y(), [&](Index j, int) {
    const Index bounds[] = {0, pairs.n};
    const Problem problem{x.data(), pairs.n_x, pairs.columns[pairs.first_y + j]->samples, bounds,
                          1};
    std::vector<double> values(pairs.n_x);
    std::vector<Index> live(pairs.n_x);
    std::vector<Status> status(pairs.n_x);
    layerwise_information(pairs.context, problem, pairs.options,
                          {values.data(), live.data(), status.data()});
    for (Index i = 0; i < pairs.n_x; ++i) pairs.values[i][j] = values[i];
  });
}

}  // namespace

void information_matrix(runtime::Context& context, const std::vector<Samples>& x,
                        const std::vector<Samples>& y, Index n, const EstimatorOptions& options,
                        double* values) {
  const Index n_x = Index(x.size()), n_y = y.empty() ? n_x : Index(y.size());
  std::fill_n(values, n_x * n_y, 0.0);
  ColumnPairs pairs{context, options, n, {}, n_x, y.empty() ? 0 : n_x, {values, n_y}};
  pairs.columns.resize(x.size() + y.size());
  runtime::parallel_for(context, Index(pairs.columns.size()), [&](Index c, int) {
    pairs.columns[c] = std::make_unique<Columns>(context, c < n_x ? x[c] : y[c - n_x], n);
  });
  if (options.method == Method::automatic) return estimate_auto(pairs);
  if (method_info(options.method).uses_k) return estimate_ksg(pairs);
  if (options.method == Method::copula) return estimate_copula(pairs);
  estimate_by_target(pairs, x);
}

}  // namespace ib::mi
