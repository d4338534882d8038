// Pairs, thins and shuffles the rows of an estimate, and gathers their values and normal scores.
#include "information/cpu/auto/sample.hpp"

#include "information/normal_quantile.hpp"

namespace ib::mi::automatic {
namespace {

std::vector<Row> all_rows(Index n) {
  std::vector<Row> rows(n);
  std::iota(rows.begin(), rows.end(), Row(0));
  return rows;
}

std::vector<Row> shuffled(std::vector<Row> rows, std::uint64_t seed) {
  shuffle_rows(rows.data(), rows.size(), seed);
  return rows;
}

// `rows` in rising order of their values. Ties keep their order.
std::vector<Row> sorted_by_value(Context& context, std::vector<Row> rows, const double* values) {
  const Index n = Index(rows.size());
  runtime::Buffer<Ranked> items(n);
  for (Index i = 0; i < n; ++i) items[i] = {values[rows[i]], rows[i]};
  sort_ranked(context, items.data(), n, 0);
  for (Index i = 0; i < n; ++i) rows[i] = Row(items[i].row);
  return rows;
}

bool are_copies_on(const Variable& side, Row code, Index repeats) {
  return !side.labels && are_copies(repeats, side.sizes[code], side.n_distinct(), side.n());
}

}  // namespace

RankTables::RankTables(Context& context, Index n) : psi(n), normal_scores(2 * n + 2) {
  RowChunks(n, /*fewest_rows=*/4096).run(context, [&](Index, Index first, Index last) {
    for (Index doubled = first + 1; doubled <= last; ++doubled) {
      normal_scores[doubled] = normal_quantile(0.5 * double(doubled) / double(n + 1));
      normal_scores[2 * (n + 1) - doubled] = -normal_scores[doubled];
    }
  });
}

Labels::Labels(const Side& side) : codes(side.rows.size()), sizes(side.variable.n_distinct()) {
  for (std::size_t i = 0; i < codes.size(); ++i) {
    codes[i] = side.variable.codes[side.rows[i]];
    ++sizes[codes[i]];
  }
}

Sample::Sample(Context& context, const RankTables& tables, const Variable& x_variable,
               const Variable& y_variable)
    : context(context),
      tables(tables),
      x{x_variable, all_rows(x_variable.n())},
      y{y_variable, x.rows} {}

Sample::Sample(Context& context, const RankTables& tables, const Variable& x_variable,
               const Variable& y_variable, const Index* partner, const Variable* z)
    : context(context), tables(tables), x{x_variable, {}}, y{y_variable, {}} {
  const Index n_all = x_variable.n();
  const std::vector<Row>& x_codes = x_variable.codes;
  std::vector<Row> y_codes(n_all);
  for (Index row = 0; row < n_all; ++row) {
    y_codes[row] = y_variable.codes[partner[row]];
    const std::uint64_t bits = random_bits(x_codes[row], y_codes[row]);
    seed_ += z ? random_bits(bits, z->codes[row]) : bits;
  }
  std::vector<Row> sorted = all_rows(n_all);
  if (z) sorted = sorted_by(sorted, z->codes, z->n_distinct());
  sorted = sorted_by(sorted, y_codes, y_variable.n_distinct());
  sorted = sorted_by(sorted, x_codes, x_variable.n_distinct());
  const auto are_equal = [&](Row a, Row b) {
    return x_codes[a] == x_codes[b] && y_codes[a] == y_codes[b] &&
           (!z || z->codes[a] == z->codes[b]);
  };
  x.rows.reserve(n_all);
  for (Index first = 0, last = 1; first < n_all; first = last++) {
    const Row x_code = x_codes[sorted[first]], y_code = y_codes[sorted[first]];
    while (last < n_all && are_equal(sorted[first], sorted[last])) ++last;
    const Index repeats = last - first;
    const bool copies = repeats > 1 && (are_copies_on(x_variable, x_code, repeats) ||
                                        are_copies_on(y_variable, y_code, repeats) ||
                                        (z && are_copies_on(*z, z->codes[sorted[first]], repeats)));
    for (Index i = first; i < (copies ? first + 1 : last); ++i) x.rows.push_back(sorted[i]);
  }
  x.rows = shuffled(std::move(x.rows), next_seed());
  y.rows.resize(n());
  for (Index i = 0; i < n(); ++i) y.rows[i] = Row(partner[x.rows[i]]);

  const std::uint64_t jitter = next_seed();
  untied_scores_.resize(n());
  for (Index i = 0; i < n(); ++i) {
    const double doubled = jittered_rank(jitter, i, n(), n_all);
    const double* near = &tables.normal_scores[Index(doubled)];
    untied_scores_[i] = float(near[0] + (doubled - Index(doubled)) * (near[1] - near[0]));
  }
}

Dense Sample::raw(const Side& side) const {
  const Columns& columns = side.variable.columns;
  std::vector<double> gains;
  for (const Summary& summary : columns.summaries) gains.push_back(Centring::of(summary).gain);
  Dense out(columns.width(), n());
  // A few rows at a time, since the samples are stored by row and the result by column.
  constexpr Index kBatch = 16;
  const auto gather = [&](auto zero) {
    using T = decltype(zero);
    for_each_item(context, ceil_div(n(), kBatch), kBatch * out.rows, [&](Index batch) {
      const Index first = batch * kBatch, count = lesser(kBatch, n() - first);
      const T* rows[kBatch];
      for (Index i = 0; i < count; ++i) rows[i] = columns.samples.row<T>(side.rows[first + i]);
      for (Index c = 0; c < out.rows; ++c) {
        const double gain = gains[c];
        for (Index i = 0; i < count; ++i) out[c][first + i] = rows[i][columns.live[c]] * gain;
      }
    });
  };
  columns.samples.float32 ? gather(float()) : gather(double());
  return out;
}

Dense Sample::normal_scores(const Side& side) const {
  Dense out(side.variable.width(), n());
  for_each_item(context, out.rows, n(), [&](Index c) {
    const Row* ranks = side.variable.doubled_ranks(c);
    for (Index i = 0; i < out.columns; ++i) out[c][i] = tables.normal_scores[ranks[side.rows[i]]];
  });
  return out;
}

OrderedColumn Sample::scores_in_order(std::vector<Row> order) const {
  std::vector<float> values(n());
  for (Index rank = 0; rank < n(); ++rank) values[order[rank]] = untied_scores_[rank];
  return {std::move(values), std::move(order)};
}

OrderedColumns Sample::untied(const Side& side) {
  const std::uint64_t seed = next_seed();
  OrderedColumns columns(side.variable.width());
  for_each_item(context, side.variable.width(), n(), [&](Index c) {
    std::vector<Row> ranks(n());
    for (Index i = 0; i < n(); ++i) ranks[i] = side.variable.doubled_ranks(c)[side.rows[i]] / 2;
    const std::vector<Row> rows = shuffled(all_rows(n()), random_bits(seed, c));
    columns[c] = scores_in_order(sorted_by(rows, ranks, side.variable.n() + 1));
  });
  return columns;
}

OrderedColumns Sample::untied(Block values) {
  OrderedColumns columns;
  for (Index c = 0; c < values.rows; ++c) {
    std::vector<Row> rows = shuffled(all_rows(n()), next_seed());
    columns.push_back(scores_in_order(sorted_by_value(context, std::move(rows), values[c])));
  }
  return columns;
}

Dense values_of(const OrderedColumns& columns) {
  Dense out(Index(columns.size()), Index(columns[0].values.size()));
  for (Index c = 0; c < out.rows; ++c) std::copy_n(columns[c].values.data(), out.columns, out[c]);
  return out;
}

OrderedColumns ordered(Context& context, Block values) {
  OrderedColumns columns;
  for (Index c = 0; c < values.rows; ++c) {
    columns.push_back({std::vector<float>(values[c], values[c] + values.columns),
                       sorted_by_value(context, all_rows(values.columns), values[c])});
  }
  return columns;
}

}  // namespace ib::mi::automatic
