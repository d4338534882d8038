// The "auto" estimator given z. It has the candidates and the choice of information/auto.hpp.
//
// x and y may be reduced as before, but z may not: what x and y share of a part of z that was left
// out would count as information. So the Gaussian candidates take the residuals from a local trend
// in z, and the neighbour searches take the residuals from a smooth trend, and all of z's columns.
//
// A layer prepares x and z once for all its draws.
#include <cmath>
#include <optional>

#include "information/cpu/auto/candidates.hpp"
#include "information/cpu/conditional/trend.hpp"

namespace ib::mi::automatic {
namespace {

// Labels with more classes than this get no indicator columns.
constexpr Index kMostIndicators = 256;
// A side with no more distinct rows keeps its trend in a search, since subtracting it blurs them.
constexpr Index kFewValues = 16;

Dense codes_of(const Side& side) {
  Dense codes(1, Index(side.rows.size()));
  for (Index i = 0; i < codes.columns; ++i) codes[0][i] = side.variable.codes[side.rows[i]];
  return codes;
}

// Labels as columns for a regression.
Dense indicators_of(const Side& side) {
  if (side.variable.n_distinct() > kMostIndicators) return codes_of(side);
  Dense out = Dense::zeros(side.variable.n_distinct(), Index(side.rows.size()));
  for (Index i = 0; i < out.columns; ++i) out[side.variable.codes[side.rows[i]]][i] = 1;
  return out;
}

// The columns that a side takes in a neighbour search, and in a regression.
Index search_width(const Variable& side) { return side.labels ? 1 : side.width(); }
Index linear_width(const Variable& side) { return side.labels ? side.n_distinct() : side.width(); }

OrderedColumns untied(Sample& sample, const Side& side) {
  return side.variable.labels ? sample.untied(codes_of(side)) : sample.untied(side);
}

bool has_few_values(const Variable& side) { return side.labels || side.n_distinct() <= kFewValues; }

// z's columns for a search. Breaking their ties in full would make neighbours of rows on either
// side of a step in z, so tied rows stay close together, and classes far apart.
OrderedColumns search_points_of_given(Sample& sample, const Side& z) {
  constexpr double kTieSpread = 0.02, kClassDistance = 8;  // in normal scores
  const Dense centres = z.variable.labels ? codes_of(z) : sample.normal_scores(z);
  const double weight = z.variable.labels ? kClassDistance : 1 - kTieSpread;
  OrderedColumns points = untied(sample, z);
  for (Index c = 0; c < centres.rows; ++c) {
    std::vector<float>& values = points[c].values;
    for (Index i = 0; i < centres.columns; ++i) {
      values[i] = float(weight * centres[c][i] + kTieSpread * values[i]);
    }
  }
  return points;
}

// The smooth basis and, if z has several columns, curves of what it predicts of x or of y. The rank
// of a sum of curves is not a sum of curves, and x and y could share that misfit.
Dense basis_of(const Sample& sample, const Side& z) {
  constexpr Index kPowers = 5, kLeastRows = 200;
  Dense basis = smooth_basis(sample, z);
  const Side& side = sample.x.variable.width() == 1 ? sample.x : sample.y;
  const bool is_number = side.variable.width() == 1 && !side.variable.labels;
  if (search_width(z.variable) == 1 || !is_number || sample.n() < kLeastRows) return basis;

  const Dense fit = stacked(sample.raw(side), sample.normal_scores(side));
  standardise(sample.context, fit);
  const Dense residuals = Dense::copy_of(fit);
  Trend(sample.context, basis, class_cells(z)).remove(residuals);
  add(residuals, -1, fit);
  // The powers are of the fits' mid-ranks, which no outlier sways. Rounded to float32, the fits
  // at equal rows of z tie.
  const Dense powers(kPowers * fit.rows, sample.n());
  for (Index c = 0; c < fit.rows; ++c) {
    std::vector<Ranked> sorted;
    for (Index i = 0; i < sample.n(); ++i) sorted.push_back({float(fit[c][i]), i});
    sort_ranked(sample.context, sorted.data(), sample.n(), 0);
    for_each_run(sorted.data(), sample.n(), [&](Index first, Index last) {
      const double score = sample.tables.normal_scores[first + last + 1];
      for (Index i = first; i < last; ++i) {
        double power = 1;
        for (Index p = 0; p < kPowers; ++p) powers[c * kPowers + p][sorted[i].row] = power *= score;
      }
    });
  }
  return stacked(basis, powers);
}

// The regressions on z.
struct Given {
  const Side side;
  const Dense basis;
  const Trend smooth, local;

  Given(const Sample& sample, const Variable& z)
      : side{z, sample.x.rows},
        basis(basis_of(sample, side)),
        smooth(sample.context, basis, class_cells(side)),
        local(sample.context, basis, neighbour_cells(sample, side)) {}

  Dense locally_detrended(Block columns) const {
    Dense out = Dense::copy_of(columns);
    local.remove(out);
    return out;
  }

  // A side's columns for a search: the normal scores of their residuals. Those from the local trend
  // are noisier, so they are taken only where that trend explains more than chance would.
  OrderedColumns search_points(Sample& sample, const Side& of) const {
    // Ties are broken first, or the tied rows' residuals would be a function of z.
    OrderedColumns scores = untied(sample, of);
    if (has_few_values(of.variable)) return scores;
    const Dense residuals = values_of(scores);
    smooth.remove(residuals);
    const Dense left = locally_detrended(residuals);  // of a unit variance
    const Index n = sample.n();
    const double extra = double(greater(local.n_fitted() - smooth.n_fitted(), Index(0)));
    const double by_chance = (extra + kGate * std::sqrt(2 * extra)) / (n - smooth.n_fitted());
    for (Index c = 0; c < left.rows; ++c) {
      if (1 - dot(left[c], left[c], n) / n > by_chance) std::copy_n(left[c], n, residuals[c]);
    }
    return sample.untied(residuals);
  }
};

// What the smooth trend leaves of a side's normal scores, and of its columns as they are.
struct Residuals {
  Dense scores, raw;
  Index n_zero = 0;  // the columns that are functions of z

  Residuals(const Sample& sample, const Given& z, const Side& side)
      : scores(side.variable.labels ? indicators_of(side) : sample.normal_scores(side)),
        raw(side.variable.labels ? indicators_of(side) : sample.raw(side)) {
    z.smooth.remove(scores);
    z.smooth.remove(raw);
    // If either form of a column is a function of z, what is left of the other is only misfit.
    const Index n = sample.n();
    for (Index c = 0; c < raw.rows; ++c) {
      if (dot(scores[c], scores[c], n) > 0 && dot(raw[c], raw[c], n) > 0) continue;
      std::fill_n(scores[c], n, 0.0);
      std::fill_n(raw[c], n, 0.0);
      ++n_zero;
    }
  }
  bool are_zero() const { return n_zero == raw.rows; }
};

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
        local(sample.context, side, z.locally_detrended(residuals.scores),
              z.locally_detrended(residuals.raw)) {
    Context& context = sample.context;
    const Variable& x = side.variable;
    local.scores.n_fitted = local.raw.n_fitted = z.local.n_fitted();
    if (search_width(x) > 1 && sample.can_search(2)) {
      smooth.emplace(context, side, Dense::copy_of(residuals.scores),
                     Dense::copy_of(residuals.raw));
    }
    if (sample.can_search(search_width(x))) points = z.search_points(sample, side);
    const Variable& given = z.side.variable;
    if (!other.may_be_labels || (given.labels && given.n_distinct() > kMostIndicators)) return;
    if (!tries_discriminant(other.n_distinct(), local.scores.rank(), other.labels)) return;
    const Dense of_z = given.labels ? indicators_of(z.side) : Dense::copy_of(z.basis);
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
    Dense target = z.locally_detrended(values_of(y_scores));
    return &offer_gaussian(sample, x.local, std::move(target), choice) == &x.local.raw;
  };
  std::optional<Residuals> residuals;
  if (!has_few_values(y.variable)) residuals.emplace(sample, z, y);
  if (residuals && residuals->are_zero()) return;
  const OrderedColumns y_scores = z.search_points(sample, y);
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
    sample_.given_width = search_width(z);
    if (sample_.can_search(1)) sample_.given = search_points_of_given(sample_, z_.side);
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
