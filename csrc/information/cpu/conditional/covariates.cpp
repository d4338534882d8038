// Splits z into classes and numbers, and its rows into the leaves of a k-d tree.
#include "information/cpu/conditional/covariates.hpp"

namespace ib::mi::automatic {
namespace {

// A cell is halved while it has more rows. Smaller cells follow z more closely, but each costs a
// degree of freedom, and a shuffle within it leaves more rows in place.
constexpr Index kMostCellRows = 10;
// Each value of a discrete z is a cell, unless more than this share of the rows would be alone.
constexpr double kMostShareAlone = 0.05;

Labels one_class(Index n) { return {std::vector<Row>(n), {Row(n)}}; }

bool has_two_values(const double* values, Index n) {
  const auto [low, high] = std::minmax_element(values, values + n);
  return std::all_of(values, values + n,
                     [a = *low, b = *high](double v) { return v == a || v == b; });
}

// Splits each cell into its rows with the lower and with the higher of two values.
void split_by(Labels& cells, const double* values) {
  const Index n = Index(cells.codes.size());
  const double low = *std::min_element(values, values + n);
  std::vector<Row> sizes(2 * cells.count()), numbers(sizes.size());
  for (Index i = 0; i < n; ++i) ++sizes[cells.codes[i] = 2 * cells.codes[i] + (values[i] > low)];
  cells.sizes.clear();
  for (std::size_t half = 0; half < sizes.size(); ++half) {
    numbers[half] = Row(cells.count());
    if (sizes[half] > 0) cells.sizes.push_back(sizes[half]);
  }
  for (Row& cell : cells.codes) cell = numbers[cell];
}

// The column in which these rows have the largest range, or -1 if they are all alike.
Index widest_column(Block scores, const Ranked* items, Index n) {
  Index widest = -1;
  double most = 0;
  for (Index c = 0; c < scores.rows; ++c) {
    double low = kInfinity, high = -kInfinity;
    for (Index i = 0; i < n; ++i) {
      low = lesser(low, scores[c][items[i].row]);
      high = greater(high, scores[c][items[i].row]);
    }
    if (high - low > most) widest = c;
    most = greater(most, high - low);
  }
  return widest;
}

// Puts the lower part of the rows first, and returns its size. Ties stay together.
Index halve(const double* values, Ranked* items, Index n) {
  for (Index i = 0; i < n; ++i) items[i].value = values[items[i].row];
  const auto [first, last] = select_ranked(items, n, n / 2);
  const bool cut_below = last == n || (first > 0 && n / 2 - first <= last - n / 2);
  return cut_below ? first : last;
}

}  // namespace

Covariates::Covariates(const Sample& sample, const Side& z)
    : classes(z.variable.labels ? Labels(z) : one_class(sample.n())),
      raw(0, sample.n()),
      scores(0, sample.n()) {
  if (z.variable.labels) return;
  const Dense all_scores = sample.normal_scores(z);
  std::vector<Index> kept, two_valued;
  for (Index c = 0; c < all_scores.rows; ++c) {
    (has_two_values(all_scores[c], n()) ? two_valued : kept).push_back(c);
  }
  n_curved = Index(kept.size());
  for (const Index c : two_valued) split_by(classes, all_scores[c]);
  if (!is_discrete(classes.count(), n())) {
    classes = one_class(n());
    kept.insert(kept.end(), two_valued.begin(), two_valued.end());
  }
  scores = chosen_rows(all_scores, kept);
  raw = chosen_rows(sample.raw(z), kept);
  standardise(sample.context, raw);
}

Labels neighbour_cells(Context& context, const Side& z, const Covariates& covariates) {
  const Index n = covariates.n();
  // The values may be codes of classes, in which case close values are no more alike than others.
  if (z.variable.discrete) {
    Labels values(z);
    const auto n_alone = std::count(values.sizes.begin(), values.sizes.end(), Row(1));
    if (n_alone <= kMostShareAlone * n) return values;
  }
  // Each class is a range of `items`, and starts as one cell.
  std::vector<Range> pending;
  Index first = 0;
  for (const Row size : covariates.classes.sizes) {
    pending.push_back({first, first});
    first += size;
  }
  std::vector<Ranked> items(n);
  for (Index row = 0; row < n; ++row) {
    items[pending[covariates.classes.codes[row]].end++].row = row;
  }

  Labels cells{std::vector<Row>(n), {}};
  while (!pending.empty()) {
    const Range part = pending.back();
    pending.pop_back();
    Ranked* members = &items[part.begin];
    const Index size = part.size();
    const Index column =
        size > kMostCellRows ? widest_column(covariates.scores, members, size) : -1;
    if (column < 0) {
      for (Index i = 0; i < size; ++i) cells.codes[members[i].row] = Row(cells.count());
      cells.sizes.push_back(Row(size));
      continue;
    }
    const Index cut = part.begin + halve(covariates.scores[column], members, size);
    pending.push_back({part.begin, cut});
    pending.push_back({cut, part.end});
    context.check();
  }
  return cells;
}

Dense indicators_of(const Labels& labels) {
  Dense out = Dense::zeros(labels.count(), Index(labels.codes.size()));
  for (Index i = 0; i < out.columns; ++i) out[labels.codes[i]][i] = 1;
  return out;
}

Dense codes_of(const Labels& labels) {
  Dense codes(1, Index(labels.codes.size()));
  std::copy(labels.codes.begin(), labels.codes.end(), codes[0]);
  return codes;
}

}  // namespace ib::mi::automatic
