// The "auto" estimator given z. It has the candidates and the choice of information/auto.hpp.
//
// x and y may be reduced as before, but z may not: what x and y share of a part of z that was left
// out would count as information. So the Gaussian candidates take the residuals from a local trend
// in z, and the neighbour searches take the residuals from a smooth trend, and all of z's columns.
//
// A layer prepares x and z once for all its draws.
#include <optional>

#include "information/cpu/auto/candidates.hpp"
#include "information/cpu/conditional/given.hpp"

namespace ib::mi::automatic {
namespace {

// The discriminant takes all of z's columns, and its curves up to this many functions. It is slow
// in more, and x's residuals cannot stand in for the rest.
constexpr Index kMostDiscriminantFunctions = 32;

// The side from which the other is read out.
struct Source {
  const Residuals residuals;
  Predictor local;                  // for the Gaussian candidates
  std::optional<Predictor> smooth;  // for the summaries, if there are several columns
  OrderedColumns points;            // for KSG, if there are few
  // For the discriminant, if the other side may be labels.
  std::optional<Predictor> z_alone, with_z;

  Source(Sample& sample, const Given& z, const Side& side, const Variable& other)
      : residuals(sample, z, side),
        local(sample.context, side, z.local.residuals_of(residuals.scores),
              z.local.residuals_of(residuals.raw)) {
    Context& context = sample.context;
    const Variable& x = side.variable;
    local.scores.n_fitted = local.raw.n_fitted = z.local.n_fitted();
    if (search_width(x) > 1 && sample.can_search(2)) {
      smooth.emplace(context, side, Dense::copy_of(residuals.scores),
                     Dense::copy_of(residuals.raw));
    }
    if (sample.can_search(search_width(x))) points = search_points_of(sample, z, side, &residuals);
    const Labels& classes = z.covariates.classes;
    if (!other.may_be_labels || classes.count() > kMostIndicators) return;
    if (!tries_discriminant(other.n_distinct(), local.scores.rank(), other.labels)) return;
    const Index n_functions = greater(kMostDiscriminantFunctions, z.covariates.raw.rows);
    const Dense of_z = stacked(indicators_of(classes), z.basis.first_rows(n_functions));
    z_alone.emplace(context, z.side, Dense::copy_of(of_z), Dense::copy_of(of_z));
    with_z.emplace(context, side, stacked(of_z, residuals.scores), stacked(of_z, residuals.raw));
  }
};

double discriminant_gain(Sample& sample, const Predictor& from, const Labels& labels) {
  Choice alone(kInfinity);
  offer_discriminant(sample, from, labels, alone);
  return alone.best().value;
}

// The candidates that take the distinct rows of y as classes.
void offer_for_labels(Sample& sample, const Source& x, const Side& y, Choice& choice) {
  const Labels labels(y);
  if (x.with_z) {
    const double gain = discriminant_gain(sample, *x.with_z, labels) -
                        discriminant_gain(sample, *x.z_alone, labels);
    const double freedom = double(x.local.scores.rank()) * (labels.count() - 1);
    choice.offer({Candidate::discriminant, gain, chi_square_deviation(freedom, sample.n())});
  }
  if (!choice.could_win(neighbour_deviation(kNeighbours[kScales - 1], sample.n()))) return;
  if (x.smooth && labels.count() <= kMostSummaryClasses) {
    offer_class_summaries(sample, *x.smooth, x.smooth->scores, labels, choice);
  }
  if (x.points.empty()) return;
  offer_neighbours(sample, Candidate::class_neighbours, x.local, x.points, labels, choice);
}

void offer_candidates(Sample& sample, const Given& z, const Source& x, const Side& y,
                      Choice& choice) {
  // If x or y is a function of z, there is nothing left to find.
  if (x.local.scores.rank() == 0 || x.local.raw.rank() == 0) return;
  // Each offer returns whether it preferred x's raw columns.
  const auto offer_linear = [&](const OrderedColumns& y_scores) {
    Dense target = z.local.residuals_of(values_of(y_scores));
    return &offer_gaussian(sample, x.local, std::move(target), choice) == &x.local.raw;
  };
  std::optional<Residuals> residuals;
  if (!has_few_values(y.variable)) residuals.emplace(sample, z, y);
  if (residuals && residuals->are_zero()) return;
  const OrderedColumns y_scores = search_points_of(sample, z, y, residuals ? &*residuals : nullptr);
  const bool prefers_raw = offer_linear(y_scores);
  // Where z adds to y, it is y's own values that have the plain residuals.
  if (residuals) offer_linear(sample.untied(residuals->raw));

  if (y.variable.may_be_labels) offer_for_labels(sample, x, y, choice);
  if (y.variable.labels) return;
  if (!x.points.empty()) {
    offer_neighbours(sample, Candidate::all_columns, Scales::both, x.local, x.points, y_scores,
                     choice);
  }
  if (x.smooth) {
    const View& view = prefers_raw ? x.smooth->raw : x.smooth->scores;
    offer_summaries(sample, *x.smooth, view, y, y_scores, choice);
  }
}

// One layer's candidates, but for the table.
class Layer {
 public:
  // `as_given` pairs each row with itself.
  Layer(Context& context, const RankTables& tables, const Variable& x, const Variable& y,
        const Variable& z, const Index* as_given)
      : sample_(context, tables, x, y, as_given, &z), z_(sample_, z) {
    sample_.given_width = z_.covariates.search_width();
    if (sample_.can_search(1)) sample_.given = z_.search_points(sample_);
    if (reads_out_from(x, y)) x_.emplace(sample_, z_, sample_.x, y);
  }

  // Whether the regression on z leaves the rows for one of y on x.
  bool has_rows_enough() const {
    const Index n = sample_.n(), most = most_components(n);
    const Variable &x = sample_.x.variable, &y = sample_.y.variable;
    const Index source = linear_width(x_ ? x : y), target = search_width(x_ ? y : x);
    return n - z_.local.n_fitted() > lesser(source, most) + lesser(target, most);
  }

  void offer(const Index* partner, Choice& choice) const {
    Sample sample = sample_;
    for (Index i = 0; i < sample.n(); ++i) sample.y.rows[i] = Row(partner[sample.x.rows[i]]);
    if (x_) return offer_candidates(sample, z_, *x_, sample.y, choice);
    const Source y(sample, z_, sample.y, sample.x.variable);
    offer_candidates(sample, z_, y, sample.x, choice);
  }

 private:
  Sample sample_;
  const Given z_;
  std::optional<Source> x_;  // unless it is y that is read out from
};

void estimate_cell(const Group& group, const RankTables& tables, const Variable& y,
                   const Variable& z, const ResultCell& cell) {
  const Index n = group.n();
  const Variable x = variable_of(group.context, cell.x, /*numbers=*/false);
  const bool has_table = x.may_be_labels && y.may_be_labels && z.discrete;
  const bool table_alone =
      has_table && ((x.labels && y.labels && z.labels) ||
                    table_suffices(x.n_distinct() * z.n_distinct(), y.n_distinct(), n));
  std::optional<Layer> layer;
  if (!table_alone) {
    runtime::Buffer<Index> as_given(n);
    group.pair(as_given.data(), 0);
    layer.emplace(group.context, tables, x, y, z, as_given.data());
    if (!layer->has_rows_enough()) {
      cell.status = Status::too_few_rows;
      return;
    }
  }
  const double ceiling = lesser(ceiling_of(x), ceiling_of(y));
  runtime::parallel_for(group.context, group.n_draws(), [&](Index draw, int) {
    runtime::Buffer<Index> partner(n);
    group.pair(partner.data(), draw);
    Choice choice(ceiling);
    if (layer) layer->offer(partner.data(), choice);
    if (has_table) choice.offer(table_estimate(group, x, y, z, partner.data()));
    report(group, cell, draw, choice.best());
  });
}

}  // namespace
}  // namespace ib::mi::automatic

namespace ib::mi {

void estimate_auto(const Group& group, const Columns& z_columns) {
  using namespace automatic;
  // Copies of rows are dropped, so they call for no warning.
  std::fill_n(group.check_duplicates, group.problem.n_layers, false);
  const RankTables tables(group.context, group.n());
  const Variable y = variable_of(group.context, group.y, group.options.y_is_numbers);
  const Variable z = variable_of(group.context, z_columns, /*numbers=*/false);
  group.for_each_layer([&](Index layer) {
    group.with_cell(layer,
                    [&](const ResultCell& cell) { estimate_cell(group, tables, y, z, cell); });
  });
}

}  // namespace ib::mi
