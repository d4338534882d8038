// The "auto" estimator on the CPU: which candidates a sample gets, and in what order. The method is
// described in information/auto.hpp.
//
// A group ranks y once for all its layers, and a layer ranks x once for all its permutations.
#include "information/cpu/auto/candidates.hpp"

namespace ib::mi::automatic {
namespace {

// The KSG candidates that take y as numbers. `view` is the one that the Gaussian candidates prefer.
void offer_for_numbers(Sample& sample, const Predictor& x, const View& view, const Side& y,
                       const OrderedColumns& y_scores, Choice& choice) {
  if (!choice.could_win(neighbour_deviation(kNeighbours[kScales - 1], sample.n()))) return;
  const Index n_distinct = y.variable.n_distinct();
  if (y.variable.may_be_labels && classes_suffice(x.width(), n_distinct)) return;
  if (x.width() + y.variable.width() <= kMostAllColumns) {
    const OrderedColumns x_scores = sample.untied(x.side);
    offer_neighbours(sample, Candidate::all_columns, Scales::both, x, x_scores, y_scores, choice);
  }
  const bool has_class_summaries = y.variable.may_be_labels && n_distinct <= kMostSummaryClasses;
  if (x.width() > 1 && !has_class_summaries) offer_summaries(sample, x, view, y, y_scores, choice);
}

// The candidates that take the distinct rows of y as classes.
void offer_for_labels(Sample& sample, const Predictor& x, const Side& y, Choice& choice) {
  const Labels labels(y);
  const View* view = &x.scores;
  if (tries_discriminant(labels.count(), x.scores.rank(), y.variable.labels)) {
    view = &offer_discriminant(sample, x, labels, choice);
  }
  if (!choice.could_win(neighbour_deviation(kNeighbours[kScales - 1], sample.n()))) return;
  if (labels.count() <= kMostSummaryClasses && x.width() > 1) {
    offer_class_summaries(sample, x, *view, labels, choice);
  }
  offer_class_neighbours(sample, x, *view, labels, choice);
}

bool reads_out_from(const Variable& x, const Variable& y) {
  return reads_out_from_x(x.labels, x.width(), x.n_distinct(), y.labels, y.width(), y.n_distinct());
}

void offer_candidates(Sample& sample, Choice& choice) {
  const bool as_given = reads_out_from(sample.x.variable, sample.y.variable);
  const Side &x = as_given ? sample.x : sample.y, &y = as_given ? sample.y : sample.x;
  const Predictor predictor(sample, x);
  if (y.variable.labels) return offer_for_labels(sample, predictor, y, choice);
  const OrderedColumns y_scores = sample.untied(y);
  const View& view = offer_gaussian(sample, predictor, y_scores, choice);
  if (y.variable.may_be_labels) {
    const Estimate as_numbers = choice.best();
    offer_for_labels(sample, predictor, y, choice);
    if (order_is_arbitrary(as_numbers, choice.best(), y.variable.n_distinct())) return;
  } else if (x.variable.may_be_labels) {
    offer_for_labels(sample, Predictor(sample, y), x, choice);
  }
  offer_for_numbers(sample, predictor, view, y, y_scores, choice);
}

Variable variable_of(Context& context, const Columns& columns, bool numbers) {
  const Reading unless_labels = numbers ? Reading::numbers : Reading::from_data;
  return {context, columns, columns.samples.classes ? Reading::labels : unless_labels};
}

double ceiling_of(const Variable& side) {
  return side.discrete ? entropy_of(side.sizes) : kInfinity;
}

void estimate_cell(const Group& group, const RankTables& tables, const Variable& y,
                   const ResultCell& cell) {
  const Variable x = variable_of(group.context, cell.x, /*numbers=*/false);
  const double ceiling = lesser(ceiling_of(x), ceiling_of(y));
  std::vector<Estimate> from_table;
  if (x.may_be_labels && y.may_be_labels) from_table = table_estimates(group, x, y);
  const bool table_alone =
      !from_table.empty() &&
      ((x.labels && y.labels) || table_suffices(x.n_distinct(), y.n_distinct(), x.n()));
  runtime::parallel_for(group.context, group.n_draws(), [&](Index draw, int) {
    Choice choice(ceiling);
    if (!table_alone) {
      runtime::Buffer<Index> partner(x.n());
      group.pair(partner.data(), draw);
      Sample sample(group.context, tables, x, y, partner.data());
      offer_candidates(sample, choice);
    }
    if (!from_table.empty()) choice.offer(from_table[draw]);
    cell.values[draw * cell.step] = choice.best().value;
    if (draw > 0) return;
    group.set_chosen(cell.layer, std::int8_t(choice.best().candidate));
    if (choice.best().saturated && x.n() >= kFewestRowsToSaturate) cell.status = Status::saturated;
  });
}

}  // namespace
}  // namespace ib::mi::automatic

namespace ib::mi {

void estimate_auto(const Group& group) {
  using namespace automatic;
  // Copies of rows are dropped, so they call for no warning.
  std::fill_n(group.check_duplicates, group.problem.n_layers, false);
  const RankTables tables(group.context, group.n());
  const Variable y = variable_of(group.context, group.y, group.options.y_is_numbers);
  group.for_each_layer([&](Index layer) {
    if (group.problem.sparse && estimate_sparse_table(group, layer, y)) return;
    group.with_cell(layer, [&](const ResultCell& cell) { estimate_cell(group, tables, y, cell); });
  });
}

}  // namespace ib::mi
