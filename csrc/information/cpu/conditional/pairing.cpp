// Shuffles, shifts, and their forms that keep y's link to z.
#include "information/cpu/conditional/pairing.hpp"

#include "information/cpu/conditional/basis.hpp"
#include "information/cpu/conditional/trend.hpp"

namespace ib::mi {

Pairing::Pairing(runtime::Context& context, const Problem& problem, const EstimatorOptions& options,
                 Index group, const Columns& y, const Columns* z)
    : context_(context), problem_(problem), seed_(options.seed), group_(group), n_(y.n) {
  if (z && y.width() > 0 && options.n_permutations > 0) prepare_for_given(y, *z);
}

void Pairing::prepare_for_given(const Columns& y_columns, const Columns& z_columns) {
  using namespace automatic;
  const RankTables tables(context_, n_);
  const Variable y = variable_of(context_, y_columns, /*numbers=*/false);
  const Variable z = variable_of(context_, z_columns, /*numbers=*/false);
  const Sample sample(context_, tables, z, y);
  const Side &z_side = sample.x, &y_side = sample.y;
  const Covariates covariates(sample, z_side);
  if (!problem_.shifts) {
    const Labels cells = neighbour_cells(context_, z_side, covariates);
    cells_.resize(cells.count());
    for (Index row = 0; row < n_; ++row) cells_[cells.codes[row]].push_back(row);
  }
  const bool has_order = y.width() == 1 && (!y.labels || y.n_distinct() == 2);
  if (!has_order) return;

  Dense scores = sample.normal_scores(y_side);
  standardise(context_, scores);
  const Dense basis =
      problem_.shifts ? quadratic_basis(covariates) : basis_for(sample, covariates, scores);
  const Dense residuals = Trend(context_, basis, covariates.classes).residuals_of(scores);
  add(residuals, -1, scores);
  trend_.assign(scores[0], scores[0] + n_);
  residuals_.assign(residuals[0], residuals[0] + n_);
  for (const Row row : sorted_by(y_side.rows, y.codes, y.n_distinct())) y_order_.push_back(row);
}

void Pairing::pair(Index* partner, Index draw) const {
  if (draw == 0 || (!problem_.shifts && cells_.empty())) {
    return pair_rows(partner, n_, seed_, group_, draw);
  }
  if (problem_.shifts) {
    const Index shift = problem_.shifts[(draw - 1) * problem_.n_groups + group_];
    std::iota(partner, partner + n_ - shift, shift);
    std::iota(partner + n_ - shift, partner + n_, Index(0));
  } else {
    shuffle_within_cells(partner, draw);
  }
  if (!trend_.empty()) restore_trend(partner);
}

// A Fisher-Yates shuffle of each cell.
void Pairing::shuffle_within_cells(Index* partner, Index draw) const {
  const std::uint64_t stream = random_bits(random_bits(seed_, group_), draw);
  for (const std::vector<Index>& rows : cells_) {
    for (Index i = 0; i < Index(rows.size()); ++i) {
      const Index j = lesser(Index(random_unit(stream, rows[i]) * double(i + 1)), i);
      partner[rows[i]] = rows[i];
      std::swap(partner[rows[i]], partner[rows[j]]);
    }
  }
}

// Row i comes with the residual of row partner[i]. It leaves with the row of y that has the same
// rank as its own trend plus that residual.
void Pairing::restore_trend(Index* partner) const {
  runtime::Buffer<Ranked> items(n_);
  for (Index row = 0; row < n_; ++row) items[row] = {trend_[row] + residuals_[partner[row]], row};
  sort_ranked(context_, items.data(), n_, 0);
  for (Index rank = 0; rank < n_; ++rank) partner[items[rank].row] = y_order_[rank];
}

}  // namespace ib::mi
