// Builds the cells and the basis of a regression on z, and takes its fit out of other columns.
#include "information/cpu/conditional/trend.hpp"

namespace ib::mi::automatic {
namespace {

// A cell is halved while it has more rows. Smaller cells follow z more closely, but each costs a
// degree of freedom, and a shuffle within it leaves more rows in place.
constexpr Index kMostCellRows = 10;
// Curves are added to the basis while it has this many rows for each function, up to a limit.
constexpr Index kRowsPerFunction = 12, kMostFunctions = 256;
constexpr double kKnots[] = {-1, 0, 1};  // of the cubic splines, in normal scores
// A column is a function of z if no more than this share of its variance is left.
constexpr double kLeastShareLeft = 1e-10;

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

// The products of each pair of different rows, a[i] b[j]. If a is b, each pair comes once.
Dense pair_products(Block a, Block b) {
  const bool same = a[0] == b[0];
  Dense out(a.rows * (a.rows - 1) / (same ? 2 : 1), a.columns);
  for (Index i = 0, next = 0; i < a.rows; ++i) {
    for (Index j = same ? i + 1 : 0; j < b.rows; ++j) {
      if (j == i) continue;
      for (Index at = 0; at < a.columns; ++at) out[next][at] = a[i][at] * b[j][at];
      ++next;
    }
  }
  return out;
}

template <class Function>
Dense mapped(Block a, const Function& function) {
  Dense out(a.rows, a.columns);
  for (Index c = 0; c < a.rows; ++c) std::transform(a[c], a[c] + a.columns, out[c], function);
  return out;
}

}  // namespace

Cells class_cells(const Side& z) {
  if (!z.variable.labels) return {std::vector<Row>(z.rows.size()), {Row(z.rows.size())}};
  Labels labels(z);
  return {std::move(labels.codes), std::move(labels.sizes)};
}

// The cells are the leaves of a k-d tree on z's normal scores.
Cells neighbour_cells(const Sample& sample, const Side& z) {
  if (z.variable.labels) return class_cells(z);
  const Dense scores = sample.normal_scores(z);
  std::vector<Ranked> items(sample.n());
  for (Index row = 0; row < sample.n(); ++row) items[row].row = row;
  Cells cells{std::vector<Row>(sample.n()), {}};
  for (std::vector<Range> pending{{0, sample.n()}}; !pending.empty();) {
    const Range part = pending.back();
    pending.pop_back();
    Ranked* members = &items[part.begin];
    const Index n = part.size();
    const Index column = n > kMostCellRows ? widest_column(scores, members, n) : -1;
    if (column < 0) {
      for (Index i = 0; i < n; ++i) cells.of_row[members[i].row] = Row(cells.count());
      cells.sizes.push_back(Row(n));
      continue;
    }
    const Index cut = part.begin + halve(scores[column], members, n);
    pending.push_back({part.begin, cut});
    pending.push_back({cut, part.end});
    sample.context.check();
  }
  return cells;
}

Dense smooth_basis(const Sample& sample, const Side& z) {
  if (z.variable.labels) return Dense(0, sample.n());
  const Index width = z.variable.width();
  const Dense scores = sample.normal_scores(z);
  Dense raw = sample.raw(z);
  standardise(sample.context, raw);
  Dense basis = Dense::copy_of(raw);
  if (2 * width <= most_components(sample.n())) basis = stacked(basis, scores);

  // The simpler curves come first. Each kind is added for all of z's columns, or for none.
  const Index most = lesser(sample.n() / kRowsPerFunction, kMostFunctions);
  const auto has_room = [&](Index count) { return basis.rows + count <= most; };
  const auto add_curve = [&](Block of, const auto& function) {
    if (has_room(width)) basis = stacked(basis, mapped(of, function));
  };
  const auto square = [](double value) { return value * value; };
  const auto cube = [](double value) { return value * value * value; };
  const Index n_pairs = width * (width - 1) / 2;
  add_curve(scores, square);
  if (has_room(n_pairs)) basis = stacked(basis, pair_products(scores, scores));
  add_curve(raw, square);
  add_curve(scores, cube);
  for (const double knot : kKnots) {
    add_curve(scores, [&](double score) { return cube(greater(score - knot, 0.0)); });
  }
  if (has_room(n_pairs)) basis = stacked(basis, pair_products(raw, raw));
  if (has_room(2 * n_pairs)) basis = stacked(basis, pair_products(mapped(scores, square), scores));
  return basis;
}

Dense quadratic_basis(const Sample& sample, const Side& z) {
  if (z.variable.labels) return Dense(0, sample.n());
  Dense scores = sample.normal_scores(z);
  if (2 * scores.rows * kRowsPerFunction > sample.n()) return scores;
  return stacked(scores, mapped(scores, [](double score) { return score * score; }));
}

Trend::Trend(Context& context, Block basis, Cells cells)
    : context_(context), cells_(std::move(cells)) {
  if (basis.rows == 0) return;
  // With no basis yet, this takes out only the cells' means.
  const Dense within_cells = Dense::copy_of(basis);
  remove(within_cells);
  const Dense weights = whitener(symmetric_products(context, within_cells, within_cells));
  if (weights.rows > 0) orthonormal_ = multiply(context, weights, within_cells);
}

void Trend::remove(Block columns) const {
  const Index n = columns.columns;
  standardise(context_, columns);
  for_each_item(context_, columns.rows, n, [&](Index c) {
    std::vector<double> means(cells_.count());
    for (Index i = 0; i < n; ++i) means[cells_.of_row[i]] += columns[c][i];
    for (Index cell = 0; cell < cells_.count(); ++cell) means[cell] /= cells_.sizes[cell];
    for (Index i = 0; i < n; ++i) columns[c][i] -= means[cells_.of_row[i]];
  });
  if (orthonormal_.rows > 0) {
    const Dense weights = row_products(context_, columns, orthonormal_);
    add(multiply(context_, weights, orthonormal_), -1, columns);
  }
  for (Index c = 0; c < columns.rows; ++c) {
    if (dot(columns[c], columns[c], n) < kLeastShareLeft * n) std::fill_n(columns[c], n, 0.0);
  }
}

Dense stacked(Block top, Block bottom) {
  Dense out(top.rows + bottom.rows, top.columns);
  copy(top, out);
  copy(bottom, out.row_range({top.rows, out.rows}));
  return out;
}

}  // namespace ib::mi::automatic
