// The summary candidates: KSG on one or two columns that hold what held-out read-outs of x say
// about y. They find curvature and changes of spread among many columns.
//
// The read-outs are a ridge regression and a quadratic form for each of two targets, and the
// distance from x's centre. Canonical correlation analysis combines those that beat chance.
#include <cmath>
#include <optional>

#include "information/cpu/auto/candidates.hpp"

namespace ib::mi::automatic {
namespace {

// a m a', for a symmetric m.
Dense transformed(Context& context, Block a, Block m) {
  return multiply(context, multiply(context, a, m), transposed(a));
}

// M⁵ at unit norm. The odd power keeps only M's outlying eigenvalues, and their signs.
Dense sharpened(Context& context, Block m) {
  const Dense square = multiply(context, m, m);
  const Dense fifth = multiply(context, multiply(context, square, square), m);
  double norm = 0;
  for (Index i = 0; i < m.rows; ++i) norm += dot(fifth[i], fifth[i], m.rows);
  Dense out = Dense::zeros(m.rows, m.rows);
  if (norm > 0) add(fifth, 1 / std::sqrt(norm), out);
  return out;
}

// Writes u'M⁵u for each whitened observation u, where M sums target · uu' over the other folds; or
// zeros if that is hopeless.
void quadratic_readout(Context& context, const View& view, const double* target, double* out) {
  constexpr Index kChunk = 384;  // observations, which then stay in cache between the steps
  const Index n = view.n(), p = view.features.rows;
  const auto for_each_chunk = [&](int fold, const auto& body) {
    const Range rows = fold_rows(n, fold);
    const Dense scratch(p, lesser(kChunk, rows.size()));
    for (Index first = rows.begin; first < rows.end; first += kChunk) {
      const Index count = lesser(kChunk, rows.end - first);
      body(first, view.features.column_range({first, first + count}),
           scratch.column_range({0, count}));
    }
  };
  FoldSums moments;
  for_each_item(context, kFolds, n / kFolds, [&](Index fold) {
    const Dense sums = Dense::zeros(p, p);
    for_each_chunk(fold, [&](Index first, Block u, Block weighted) {
      for (Index i = 0; i < p; ++i) {
        for (Index j = 0; j < u.columns; ++j) weighted[i][j] = u[i][j] * target[first + j];
      }
      add(symmetric_products(context, weighted, u), 1, sums);
    });
    moments.folds[fold] = transformed(context, view.whitener, sums);
  });
  moments.add_up();
  std::fill_n(out, n, 0.0);

  // The moments give the read-out's correlation with the target, if u is normal. Most
  // read-outs fall so far short that they need not be formed.
  Dense forms[kFolds];
  double correlation = 0;
  for (int fold = 0; fold < kFolds; ++fold) {
    forms[fold] = sharpened(context, moments.without(fold));
    for (Index i = 0; i < view.rank(); ++i) {
      correlation += dot(forms[fold][i], moments.folds[fold][i], view.rank()) / M_SQRT2;
    }
  }
  if (std::fabs(correlation) < least_readout_correlation(n) / 2) return;
  for_each_item(context, kFolds, n / kFolds, [&](Index fold) {
    const Dense form = transformed(context, transposed(view.whitener), forms[fold]);
    for_each_chunk(fold, [&](Index first, Block u, Block mapped) {
      multiply(context, form, u, mapped);
      for (Index i = 0; i < p; ++i) {
        for (Index j = 0; j < u.columns; ++j) out[first + j] += mapped[i][j] * u[i][j];
      }
    });
  });
}

// Whether the second summary has a partial correlation of `least` with the targets, given the
// first, its size and its square. Often it is only a noisy copy of that square.
bool second_adds_to_first(Context& context, Block summaries, const View& targets, double least) {
  Dense columns(4, summaries.columns);
  for (Index i = 0; i < summaries.columns; ++i) {
    const double first = summaries[0][i];
    columns[0][i] = first;
    columns[1][i] = std::fabs(first);
    columns[2][i] = first * first;
    columns[3][i] = summaries[1][i];
  }
  const auto unexplained = [&](Index count) {
    const View view(context, Dense::copy_of(columns.first_rows(count)));
    return Canonical(context, view, targets).log_determinant();
  };
  return unexplained(3) - unexplained(4) > least * least;
}

// At most one summary for each target, strongest first, and often none.
OrderedColumns summaries_of(Sample& sample, const Predictor& x, const View& view, Dense targets) {
  Context& context = sample.context;
  const Index n = sample.n(), count = targets.rows;
  const double least = least_readout_correlation(n);
  if (least >= 1) return {};
  standardise(context, targets);

  Dense readouts(2 * count + 1, n);
  copy(held_out_readout(context, view, targets), readouts);
  std::optional<View> leading;
  if (x.scores.features.rows > kMostQuadraticAxes) {
    leading.emplace(context, principal_components(context, x.scores.features, kMostQuadraticAxes));
  }
  const View& axes = leading ? *leading : x.scores;
  for (Index t = 0; t < count; ++t)
    quadratic_readout(context, axes, targets[t], readouts[count + t]);
  const Dense lengths = squared_lengths(x.scores.features);
  for (Index i = 0; i < n; ++i) readouts[2 * count][i] = std::log(1 + lengths[0][i]);
  standardise(context, readouts);

  const Dense products = row_products(context, readouts, targets);
  const auto beats_chance = [&](double product) { return std::fabs(product) > least * n; };
  Index kept = 0;
  for (Index i = 0; i < readouts.rows; ++i) {
    if (std::none_of(products[i], products[i] + count, beats_chance)) continue;
    if (kept < i) std::copy_n(readouts[i], n, readouts[kept]);
    ++kept;
  }
  if (kept == 0) return {};
  readouts.rows = kept;
  const View from(context, std::move(readouts)), to(context, std::move(targets));
  const Canonical canonical(context, from, to);
  Dense summaries = canonical.x_variates(canonical.directions(least), {0, n});
  if (summaries.rows == 2 && !second_adds_to_first(context, summaries, to, least))
    summaries.rows = 1;
  return sample.untied(summaries);
}

}  // namespace

void offer_summaries(Sample& sample, const Predictor& x, const View& view, const Side& y,
                     const OrderedColumns& y_scores, Choice& choice) {
  // A y of several columns is reduced to its distance from its centre.
  const OrderedColumns reduced =
      y_scores.size() == 1 ? y_scores : sample.untied(squared_lengths(sample.normal_scores(y)));
  Dense targets(2, sample.n());
  for (Index i = 0; i < sample.n(); ++i) {
    targets[0][i] = reduced[0].values[i];
    targets[1][i] = std::fabs(targets[0][i]);
  }
  OrderedColumns leading;
  for (OrderedColumn& summary : summaries_of(sample, x, view, std::move(targets))) {
    leading.push_back(std::move(summary));
    offer_neighbours(sample, Candidate::summaries, Scales::coarse, x, leading, reduced, choice);
  }
}

void offer_class_summaries(Sample& sample, const Predictor& x, const View& view,
                           const Labels& labels, Choice& choice) {
  Dense targets(labels.count() - 1, sample.n());
  for (Index c = 0; c < targets.rows; ++c) {
    for (Index i = 0; i < sample.n(); ++i) targets[c][i] = labels.codes[i] == c;
  }
  const OrderedColumns summaries = summaries_of(sample, x, view, std::move(targets));
  if (summaries.empty()) return;
  offer_neighbours(sample, Candidate::class_summaries, x, summaries, labels, choice);
}

}  // namespace ib::mi::automatic
