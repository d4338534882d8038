// The Gaussian candidates: the information that canonical correlations would mean if the data were
// jointly normal. They find linear and monotone signal in wide layers, with very little noise.
//
// The formula overshoots unless y is jointly normal, as it is not with clusters or on a curved
// surface. So a y of several columns has its variates checked, and KSG on them competes.
#include <cmath>

#include "information/cpu/auto/candidates.hpp"

namespace ib::mi::automatic {
namespace {

// The canonical correlations of one view of x with y.
struct Fit {
  Candidate candidate;
  const View &x, &y;
  Canonical canonical;
  Estimate whole;  // from all of them

  Fit(Context& context, Candidate candidate, const View& x, const View& y)
      : candidate(candidate),
        x(x),
        y(y),
        canonical(context, x, y),
        whole(gaussian_estimate(candidate, canonical.log_determinant(), x.rank(), y.rank(),
                                x.n_free())) {}

  // The estimate from the `count` largest, which have count (p + q − count) degrees of freedom.
  Estimate leading(Index count) const {
    const Index p = x.rank() + y.rank() - count;
    return gaussian_estimate(candidate, canonical.log_determinant(count), p, count, x.n_free());
  }
  // At most kMostCheckedVariates of y's variates, with correlations above `least`.
  Dense variates(double least) const {
    const Dense directions = canonical.directions(least);
    return canonical.y_variates(directions.first_rows(kMostCheckedVariates), {0, x.n()});
  }
};

// The variates' negentropy, or 0 if chance could explain it.
double clear_negentropy(Context& context, Block variates) {
  if (variates.rows == 0) return 0;
  const Index n = lesser(variates.columns, most_block_rows(variates.rows));
  const double gap = negentropy(context, variates.column_range({0, n}));
  return gap > least_negentropy(variates.rows, n) ? gap : 0;
}

// How many leading variates are jointly normal, given that not all are.
Index count_normal(Context& context, Block variates) {
  Index normal = 0, not_normal = variates.rows;
  while (normal + 1 < not_normal) {
    const Index count = (normal + not_normal) / 2;
    (clear_negentropy(context, variates.first_rows(count)) > 0 ? not_normal : normal) = count;
  }
  return normal;
}

// Much of the value may come from variates beyond the `clear` ones, and those may only repeat the
// others. If so, this offers the value of the leading normal variates alone, and returns true.
bool offer_leading_only(Context& context, const Fit& fit, Index clear, Choice& choice) {
  const double beyond = fit.whole.value - fit.leading(clear).value;
  if (beyond < kGate * fit.whole.deviation) return false;
  const Dense variates = fit.variates(/*least=*/1 / std::sqrt(double(fit.x.n())));
  const double gap = clear_negentropy(context, variates);
  if (gap == 0) return false;
  const Index normal = count_normal(context, variates);
  Estimate estimate = fit.leading(normal > 0 ? normal : variates.rows);
  if (normal == 0) estimate.value -= gap;
  choice.offer(estimate);
  return true;
}

}  // namespace

const View& offer_gaussian(Sample& sample, const Predictor& x, Dense y_scores, Choice& choice) {
  Context& context = sample.context;
  const Index n = sample.n();
  const View target(context, std::move(y_scores));
  const Fit scores(context, Candidate::gaussian, x.scores, target);
  const Fit raw(context, Candidate::gaussian_raw, x.raw, target);
  const Fit& better = raw.whole.value > scores.whole.value ? raw : scores;
  const View& view = better.x;

  // The normal scores of one column need no check.
  const bool several = target.rank() > 1;
  const Dense clear =
      several ? better.variates(least_canonical_correlation(view.rank(), target.rank(), n))
              : Dense();
  if (!several || !offer_leading_only(context, better, clear.rows, choice)) {
    const double gap = clear_negentropy(context, clear);
    for (Estimate estimate : {scores.whole, raw.whole}) {
      estimate.value -= gap;
      choice.offer(estimate);
    }
  }
  if (clear.rows == 0) return view;

  const Block leading = clear.first_rows(kMostVariates);
  const OrderedColumns readouts = sample.untied(held_out_readout(context, view, leading));
  offer_neighbours(sample, Candidate::variates, Scales::fine, x, readouts, sample.untied(leading),
                   choice);
  if (tries_radial_variates(greater(view.features.rows, target.features.rows), n)) {
    offer_radial_variates(sample, x, view, target, choice);
  }
  return view;
}

}  // namespace ib::mi::automatic
