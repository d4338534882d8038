// The discriminant candidate: the gain in log-likelihood of ridge linear discriminant analysis over
// the labels' frequencies.
//
// The scores are tempered to suit the held-out rows. At that temperature, the gains on training and
// on held-out rows lie equally far on either side of the model's true gain, so their mean is taken.
#include <cmath>

#include "information/cpu/auto/candidates.hpp"

namespace ib::mi::automatic {
namespace {

// The sum of the features over each class's rows, in each fold.
FoldSums class_sums(Context& context, const View& view, const Labels& labels) {
  FoldSums sums;
  for (int fold = 0; fold < kFolds; ++fold) {
    const Range rows = fold_rows(view.n(), fold);
    const Dense by_feature = Dense::zeros(view.features.rows, labels.count());
    for_each_item(context, by_feature.rows, rows.size() + 1, [&](Index c) {
      for (Index i = rows.begin; i < rows.end; ++i) {
        by_feature[c][labels.codes[i]] += view.features[c][i];
      }
    });
    sums.folds[fold] = transposed(by_feature);
  }
  sums.add_up();
  return sums;
}

// A class's score for an observation u is weights · u + offset.
struct Classifier {
  Dense weights;
  std::vector<double> offsets;
};

// The classifier that the rows outside a fold give.
Classifier fit(Context& context, const View& view, const Labels& labels, const FoldSums& sums,
               double penalty, int fold) {
  const Range left_out = fold_rows(view.n(), fold);
  const Index p = view.features.rows, n = view.n() - left_out.size();
  std::vector<Row> sizes = labels.sizes;
  for (Index i = left_out.begin; i < left_out.end; ++i) --sizes[labels.codes[i]];
  const Dense totals = sums.without(fold), means = Dense::zeros(labels.count(), p);
  std::vector<double> centre(p);
  for (Index c = 0; c < labels.count(); ++c) {
    for (Index j = 0; j < p && sizes[c] > 0; ++j) {
      means[c][j] = totals[c][j] / sizes[c];
      centre[j] += totals[c][j] / n;
    }
  }
  const Dense within = view.gram.without(fold);
  add(symmetric_products(context, transposed(totals), transposed(means)), -1, within);
  for (Index c = 0; c < labels.count(); ++c) {
    for (Index j = 0; j < p && sizes[c] > 0; ++j) means[c][j] -= centre[j];
  }
  Classifier found{Dense::zeros(labels.count(), p), {}};
  add(solve(within, penalty, means), double(n), found.weights);
  for (Index c = 0; c < labels.count(); ++c) {
    const double* weights = found.weights[c];
    found.offsets.push_back(-dot(weights, centre.data(), p) - dot(weights, means[c], p) / 2);
  }
  return found;
}

// Every class's score for some rows.
class Scores {
 public:
  Scores(Context& context, const Labels& labels, Index n_rows)
      : context_(context), labels_(labels), scores_(labels.count(), n_rows) {
    const double n = double(labels.codes.size());
    for (const Row size : labels.sizes) log_prior_.push_back(std::log(size / n));
  }

  void append(const Classifier& classifier, const View& view, Range rows) {
    const Block part = scores_.column_range({filled_, filled_ + rows.size()});
    multiply(context_, classifier.weights, view.features.column_range(rows), part);
    for (Index c = 0; c < part.rows; ++c) {
      for (Index i = 0; i < part.columns; ++i) part[c][i] += classifier.offsets[c];
    }
    for (Index i = 0; i < part.columns; ++i) own_ += part[labels_.codes[rows.begin + i]][i];
    filled_ += rows.size();
  }

  // The mean gain in log-likelihood at a temperature, and its two derivatives.
  SoftmaxSums gain(double temperature) const {
    const RowChunks chunks(filled_, /*fewest_rows=*/ceil_div(kLightRows, scores_.rows));
    std::vector<SoftmaxSums> parts(chunks.count());
    runtime::parallel_for(context_, chunks.count(), [&](Index chunk, int) {
      const Block part = scores_.column_range(piece(filled_, chunks.count(), chunk, /*step=*/8));
      parts[chunk] =
          IB_DISPATCH(sum_softmax)(part, part.rows, part.columns, log_prior_.data(), temperature);
    });
    SoftmaxSums gain{temperature * own_ / filled_, own_ / filled_, 0};
    for (const SoftmaxSums& part : parts) {
      gain.value -= part.value / filled_;
      gain.slope -= part.slope / filled_;
      gain.curvature -= part.curvature / filled_;
    }
    return gain;
  }

 private:
  Context& context_;
  const Labels& labels_;
  Dense scores_;
  std::vector<double> log_prior_;
  Index filled_ = 0;
  double own_ = 0;  // the sum of each row's score for its own class
};

struct Tempered {
  double temperature, gain;
};

// Maximises the gain, which is concave, by Newton's method within a shrinking bracket.
Tempered best_temperature(const Scores& scores) {
  double low = kLeastTemperature, high = kMostTemperature, temperature = 1;
  Tempered best{0, 0};
  for (int i = 0; i < kMostTemperatureSteps; ++i) {
    const SoftmaxSums gain = scores.gain(temperature);
    if (gain.value > best.gain) best = {temperature, gain.value};
    (gain.slope > 0 ? low : high) = temperature;
    double next = temperature - gain.slope / gain.curvature;
    if (!(low < next && next < high)) next = (low + high) / 2;
    if (gain.slope * (next - temperature) < kTemperatureTolerance) break;
    temperature = next;
  }
  return best;
}

}  // namespace

const View& offer_discriminant(Sample& sample, const Predictor& x, const Labels& labels,
                               Choice& choice) {
  Context& context = sample.context;
  // The view and the penalty are those that best regress the classes' indicators.
  const FoldSums of_scores = class_sums(context, x.scores, labels);
  const FoldSums of_raw = class_sums(context, x.raw, labels);
  const Ridge for_scores = best_ridge(context, x.scores, of_scores);
  const Ridge for_raw = best_ridge(context, x.raw, of_raw);
  const bool raw_is_better = for_raw.error < for_scores.error;
  const View& view = raw_is_better ? x.raw : x.scores;
  const FoldSums& sums = raw_is_better ? of_raw : of_scores;
  const double penalty = (raw_is_better ? for_raw : for_scores).penalty;

  const Index n = sample.n(), most_fold_rows = kMostScores / labels.count() / kFolds;
  const auto scored_rows = [&](int fold) {
    const Range rows = fold_rows(n, fold % kFolds);
    return Range{rows.begin, lesser(rows.end, rows.begin + most_fold_rows)};
  };
  Index n_scored = 0;
  for (int fold = 0; fold < kFolds; ++fold) n_scored += scored_rows(fold).size();
  Scores held_out(context, labels, n_scored), trained(context, labels, n_scored);
  for (int fold = 0; fold < kFolds; ++fold) {
    const Classifier classifier = fit(context, view, labels, sums, penalty, fold);
    held_out.append(classifier, view, scored_rows(fold));
    trained.append(classifier, view, scored_rows(fold + 1));
  }
  const Tempered best = best_temperature(held_out);
  const double value = (best.gain + trained.gain(best.temperature).value) / 2;
  const double freedom = double(view.rank()) * (labels.count() - 1);
  choice.offer({Candidate::discriminant, value, chi_square_deviation(freedom, n)});
  return view;
}

}  // namespace ib::mi::automatic
