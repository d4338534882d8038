// The Gaussian candidates: the information that canonical correlations would mean if the data were
// jointly normal. They find linear and monotone signal in wide layers, with very little noise.
//
// The formula overshoots unless y is jointly normal, as with clusters. So the negentropy of y's
// variates is taken off, and KSG on the leading variates competes.
#include "information/cpu/auto/candidates.hpp"

namespace ib::mi::automatic {

const View& offer_gaussian(Sample& sample, const Predictor& x, const OrderedColumns& y,
                           Choice& choice) {
  Context& context = sample.context;
  const Index n = sample.n();
  const View target(context, values_of(y));
  const Index q = target.rank();
  const Canonical with_scores(context, x.scores, target), with_raw(context, x.raw, target);
  Estimate scores =
      gaussian_estimate(Candidate::gaussian, with_scores.log_determinant(), x.scores.rank(), q, n);
  Estimate raw =
      gaussian_estimate(Candidate::gaussian_raw, with_raw.log_determinant(), x.raw.rank(), q, n);
  const bool raw_is_better = raw.value > scores.value;
  const View& view = raw_is_better ? x.raw : x.scores;

  Dense variates;
  if (y.size() > 1) {
    const Canonical& better = raw_is_better ? with_raw : with_scores;
    const Dense clear = better.directions(least_canonical_correlation(view.rank(), q, n));
    variates = better.y_variates(clear, {0, n});
  }
  if (variates.rows > 0) {
    const Index width = lesser(variates.rows, kMostCheckedVariates);
    const Index rows = lesser(n, most_block_rows(width));
    const double gap = negentropy(context, variates.first_rows(width).column_range({0, rows}));
    if (gap > least_negentropy(width, rows)) {
      scores.value -= gap;
      raw.value -= gap;
    }
  }
  choice.offer(scores);
  choice.offer(raw);
  if (variates.rows > 0) {
    const Block leading = variates.first_rows(kMostVariates);
    const OrderedColumns readouts = sample.untied(held_out_readout(context, view, leading));
    offer_neighbours(sample, Candidate::variates, Scales::fine, x, readouts, sample.untied(leading),
                     choice);
    if (tries_radial_variates(greater(view.features.rows, target.features.rows), n)) {
      offer_radial_variates(sample, x, view, target, choice);
    }
  }
  return view;
}

}  // namespace ib::mi::automatic
