// A fixed basis, and forward selection among polynomials, slopes by class, steps and kinks.
#include "information/cpu/conditional/basis.hpp"

#include <cmath>

#include "information/cpu/conditional/trend.hpp"

namespace ib::mi::automatic {
namespace {

// Curves join the fixed basis while it has this many rows for each function, up to a limit.
constexpr Index kRowsPerFunction = 12, kMostFunctions = 256;
constexpr double kKnots[] = {-1, 0, 1};  // of the cubic splines, in normal scores
// The fits of this many targets get powers up to this one, if there are rows enough.
constexpr Index kPoweredFits = 2, kMostPower = 5, kLeastRowsForPowers = 200;

// Selection ends after this many rounds, or with this many functions more than the fixed basis.
constexpr Index kMostRounds = 10, kMostSelected = 128;
// A round needs one candidate whose squared t-statistic is clear of chance among them all. It then
// takes every candidate that is likely to be of use.
constexpr double kClearOfChance = 4, kUseful = 4;
// The candidates of one kind are at most this many, with at most this many entries in all.
constexpr Index kMostCandidates = 160, kMostEntries = Index(1) << 23;
constexpr Index kMostDegree = 16;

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

double square(double value) { return value * value; }
double cube(double value) { return value * value * value; }

// Lines, splines and products, in as many as the rows can bear.
Dense fixed_basis(const Covariates& z) {
  const Index width = z.n_curved;
  const Block scores = z.scores.first_rows(width), raw = z.raw.first_rows(width);
  Dense basis = Dense::copy_of(z.raw);
  if (basis.rows + width <= most_components(z.n())) basis = stacked(basis, scores);

  // The simpler curves come first. Each kind is added for all of z's columns, or for none.
  const Index most = lesser(z.n() / kRowsPerFunction, kMostFunctions);
  const auto has_room = [&](Index count) { return count > 0 && basis.rows + count <= most; };
  const auto add_curve = [&](Block of, const auto& function) {
    if (has_room(width)) basis = stacked(basis, mapped(of, function));
  };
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

// What the regression predicts of the targets. Rounded to float32, the fits at equal rows of z tie.
Dense fits_of(Context& context, Block targets, Block residuals) {
  const Dense fits = Dense::copy_of(targets);
  standardise(context, fits);
  add(residuals, -1, fits);
  return mapped(fits, [](double fit) { return double(float(fit)); });
}

std::vector<Ranked> sorted_values(Context& context, const double* values, Index n) {
  std::vector<Ranked> sorted(n);
  for (Index i = 0; i < n; ++i) sorted[i] = {values[i], i};
  sort_ranked(context, sorted.data(), n, 0);
  return sorted;
}

// Powers of the fits' normal scores, which no outlier sways. The rank of a sum of curves is not a
// sum of curves, nor is the chance of a class.
Dense powers_of(const Sample& sample, Block fits) {
  Dense powers(kMostPower * fits.rows, fits.columns);
  for (Index c = 0; c < fits.rows; ++c) {
    const std::vector<Ranked> sorted = sorted_values(sample.context, fits[c], fits.columns);
    for_each_run(sorted.data(), fits.columns, [&](Index first, Index last) {
      const double score = sample.tables.normal_scores[first + last + 1];
      for (Index i = first; i < last; ++i) {
        double power = 1;
        for (Index p = 0; p < kMostPower; ++p) {
          power *= score;
          powers[c * kMostPower + p][sorted[i].row] = power;
        }
      }
    });
  }
  return powers;
}

// For each row of values in [−1, 1], its Legendre polynomials from the constant up to `degree`.
Dense legendre(Block values, Index degree) {
  const Index n = values.columns;
  Dense out(values.rows * (degree + 1), n);
  for (Index c = 0; c < values.rows; ++c) {
    const Block p = out.row_range({c * (degree + 1), out.rows});
    std::fill_n(p[0], n, 1.0);
    std::copy_n(values[c], n, p[1]);
    for (Index d = 2; d <= degree; ++d) {
      const double a = (2 * d - 1.0) / d, b = (d - 1.0) / d;
      for (Index i = 0; i < n; ++i) p[d][i] = a * p[1][i] * p[d - 1][i] - b * p[d - 2][i];
    }
  }
  return out;
}

// Polynomials in each column as it is, at most `most` in all. They can follow a steep trend in the
// tails, where the normal scores are an uneven function of z.
Dense raw_polynomials(const Covariates& z, Index most) {
  const Index degree = lesser(kMostDegree, most / z.n_curved - 1);
  if (degree < 2) return Dense(0, z.n());
  const Dense scaled = Dense::copy_of(z.raw.first_rows(z.n_curved));
  for (Index c = 0; c < scaled.rows; ++c) {
    const auto [first, last] = std::minmax_element(scaled[c], scaled[c] + z.n());
    const double low = *first, range = *last - low;
    for (Index i = 0; i < z.n(); ++i) scaled[c][i] = 2 * (scaled[c][i] - low) / range - 1;
  }
  return legendre(scaled, degree);
}

// The products of Legendre polynomials in z's normal scores, up to the highest total degree that
// gives at most `most` of them.
Dense polynomials(const Covariates& z, Index most) {
  const Index width = z.n_curved, n = z.n();
  Index degree = 0, count = 1;  // with the constant
  while (degree < kMostDegree && count * (width + degree + 1) / (degree + 1) <= most) {
    ++degree;
    count = count * (width + degree) / degree;
  }
  if (degree < 2) return Dense(0, n);

  const Dense factors = legendre(
      mapped(z.scores.first_rows(width), [](double v) { return std::tanh(v / 2); }), degree);
  // Each column in turn multiplies every product so far by each polynomial that keeps it in degree.
  Dense products(count, n);
  std::fill_n(products[0], n, 1.0);
  std::vector<Index> degrees{0};
  for (Index c = 0; c < width; ++c) {
    for (Index from = 0, so_far = Index(degrees.size()); from < so_far; ++from) {
      for (Index d = 1; degrees[from] + d <= degree; ++d) {
        const double* factor = factors[c * (degree + 1) + d];
        double* to = products[Index(degrees.size())];
        for (Index i = 0; i < n; ++i) to[i] = products[from][i] * factor[i];
        degrees.push_back(degrees[from] + d);
      }
    }
  }
  return products;
}

// Each column within each class, and zero outside it; or nothing if those are more than `most`.
Dense slopes_by_class(const Covariates& z, Index most) {
  const Index count = z.classes.count() * z.n_curved;
  if (z.classes.count() == 1 || count > most) return Dense(0, z.n());
  Dense slopes = Dense::zeros(count, z.n());
  for (Index c = 0; c < z.n_curved; ++c) {
    for (Index i = 0; i < z.n(); ++i) slopes[z.classes.codes[i] * z.n_curved + c][i] = z.raw[c][i];
  }
  return slopes;
}

// The place, of those offered, with the product of the largest size.
struct Knot {
  double place = 0, size = 0;

  void offer(double at, double product) {
    if (std::fabs(product) > size) *this = {at, std::fabs(product)};
  }
};

// For each axis, a step and a kink, each where it has the largest product with some residuals.
Dense steps_and_kinks(Context& context, Block axes, Block residuals) {
  const Index n = axes.columns;
  Dense out(2 * axes.rows, n);
  for_each_item(context, axes.rows, n * residuals.rows, [&](Index c) {
    const std::vector<Ranked> sorted = sorted_values(context, axes[c], n);
    Knot best_step, best_kink;
    for (Index t = 0; t < residuals.rows; ++t) {
      double step = 0, kink = 0;
      for (Index i = 1; i < n; ++i) {
        step += residuals[t][sorted[i - 1].row];
        const double gap = sorted[i].value - sorted[i - 1].value;
        if (gap == 0) continue;
        kink += step * gap;
        best_step.offer(sorted[i].value, step);
        best_kink.offer(sorted[i].value, kink);
      }
    }
    for (Index i = 0; i < n; ++i) {
      out[2 * c][i] = axes[c][i] >= best_step.place;
      out[2 * c + 1][i] = greater(axes[c][i] - best_kink.place, 0.0);
    }
  });
  return out;
}

// At most `most` candidates that explain some of the standardised residuals, best first. There are
// none unless the best is clear of chance.
std::vector<Index> useful_candidates(Context& context, const Trend& trend, Block candidates,
                                     Block residuals, Index most) {
  const Index n = residuals.columns;
  const Dense left = trend.residuals_of(candidates);
  standardise(context, left);
  const Dense products = row_products(context, left, residuals);
  std::vector<double> statistics(candidates.rows);
  std::vector<Index> useful;
  for (Index c = 0; c < candidates.rows; ++c) {
    for (Index t = 0; t < residuals.rows; ++t) {
      statistics[c] = greater(statistics[c], square(products[c][t] / n) * (n - trend.n_fitted()));
    }
    if (statistics[c] > kUseful) useful.push_back(c);
  }
  std::stable_sort(useful.begin(), useful.end(),
                   [&](Index a, Index b) { return statistics[a] > statistics[b]; });
  const double by_chance = 2 * std::log(double(candidates.rows * residuals.rows));
  if (useful.empty() || statistics[useful[0]] < by_chance + kClearOfChance) return {};
  useful.resize(lesser(Index(useful.size()), most));
  return useful;
}

}  // namespace

Dense basis_for(const Sample& sample, const Covariates& z, Block targets) {
  Context& context = sample.context;
  Dense basis = fixed_basis(z);
  if (z.n_curved == 0) return basis;
  // A curve of a fit is more than a curve of z only if z has several columns.
  const bool several = z.search_width() > 1;
  if (several && z.n() >= kLeastRowsForPowers) {
    const Block first = targets.first_rows(kPoweredFits);
    const Dense residuals = Trend(context, basis, z.classes).residuals_of(first);
    basis = stacked(basis, powers_of(sample, fits_of(context, first, residuals)));
  }

  const Index most_functions = lesser(basis.rows + kMostSelected, most_components(z.n()));
  const Index most_candidates = lesser(kMostCandidates, kMostEntries / z.n());
  Dense curves = stacked(polynomials(z, most_candidates), raw_polynomials(z, most_candidates));
  curves = stacked(curves, slopes_by_class(z, most_candidates));
  for (Index round = 0; round < kMostRounds && basis.rows < most_functions; ++round) {
    const Trend trend(context, basis, z.classes);
    const Dense residuals = trend.residuals_of(targets);
    Dense axes = Dense::copy_of(z.raw.first_rows(z.n_curved));
    if (several) axes = stacked(axes, fits_of(context, targets, residuals));
    standardise(context, residuals);
    const Dense candidates = stacked(curves, steps_and_kinks(context, axes, residuals));
    const std::vector<Index> useful =
        useful_candidates(context, trend, candidates, residuals, most_functions - basis.rows);
    if (useful.empty()) break;
    basis = stacked(basis, chosen_rows(candidates, useful));
  }
  return basis;
}

Dense quadratic_basis(const Covariates& z) {
  if (2 * z.scores.rows * kRowsPerFunction > z.n()) return Dense::copy_of(z.scores);
  return stacked(z.scores, mapped(z.scores.first_rows(z.n_curved), square));
}

}  // namespace ib::mi::automatic
