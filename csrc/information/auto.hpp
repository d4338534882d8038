// The candidates of the default estimator, "auto", their formulas, and the choice among them. The
// CPU and the GPU share this file.
//
// Any function of x holds at most the information of x. So each candidate estimates the information
// in one reduction of the data, suited to one kind of dependence, and none aims above the truth.
// The answer is the best candidate that stands clear of its own noise.
//
// The constants were set on the tasks of tests/support/information_tasks.py, and
// bench/information_quality.py checks them.
#pragma once

#include <utility>

#include "information/samples.hpp"

namespace ib::mi::automatic {

enum class Candidate : std::int8_t {
  constant,          // a side does not vary
  table,             // counts of the distinct rows of x against those of y
  gaussian,          // canonical correlations of the normal scores
  gaussian_raw,      // the same, with the wider side's columns as they are
  variates,          // KSG between y's leading canonical variates and their read-outs
  radial_variates,   // the same, with weights that vary with the distance from the centre
  all_columns,       // KSG on the normal scores of every column
  summaries,         // KSG on one or two held-out read-outs of x
  discriminant,      // linear discriminant analysis of the labels
  class_neighbours,  // KSG against the labels
  class_summaries,   // the same, on one or two held-out read-outs of x
};
constexpr const char* kCandidateNames[] = {"constant",         "table",          "gaussian",
                                           "gaussian raw",     "variates",       "radial variates",
                                           "all columns",      "summaries",      "discriminant",
                                           "class neighbours", "class summaries"};

// A rival to the first candidate must exceed kGate of its null deviations. The winner has the
// largest value less kMargin of them, so a noisy candidate must be clearly better than a quiet one.
constexpr double kGate = 3.5, kMargin = 2.5;

// Read-outs are fitted on four folds and applied to the fifth. Leaving out one row at a time would
// leak y wherever rows of x tie.
constexpr int kFolds = 5;
// Ridge penalties, as shares of the features' mean variance, and how many targets choose one.
constexpr double kPenalties[] = {1e-4, 1e-2, 0.1, 1, 10};
constexpr Index kMostPenaltyTargets = 16;
// The range in which the discriminant's scores may be scaled.
constexpr double kLeastTemperature = -1, kMostTemperature = 4;
// KSG's two values of k. The first has less bias, and the second less noise.
constexpr int kScales = 2;
constexpr int kNeighbours[kScales] = {3, 12};

constexpr Index kMostAllColumns = 12;         // of x and y together, for KSG on all of them
constexpr Index kMostQuadraticAxes = 64;      // principal components in a quadratic read-out
constexpr Index kMostCheckedVariates = 12;    // for the check that y is jointly normal
constexpr Index kMostVariates = 3;            // for KSG
constexpr Index kMostSummaryClasses = 3;      // two summaries can tell no more apart
constexpr Index kMostRankedClassColumns = 4;  // past this, class neighbours are Euclidean,
constexpr Index kMostClassAxes = 32;          // in this many principal components

// The discriminant's gains are measured on as many rows as keep the scores within this many
// numbers.
constexpr Index kMostScores = Index(1) << 23;
// The search for its temperature ends after this many steps, or at a gain of this many nats.
constexpr int kMostTemperatureSteps = 30;
constexpr double kTemperatureTolerance = 1e-6;
// Euclidean class neighbours are sought for this many rows, among this many.
constexpr Index kMostQueries = 4096, kMostPoints = 1 << 17;
// Noise of this share of the first column's spread breaks ties among their distances.
constexpr double kDistanceNoise = 1e-4;

// Added to a unit diagonal, so that dependent rows can be eliminated.
constexpr double kRoundingRidge = 1e-12;
// A row is dependent if the earlier rows leave less than this share of its variance.
constexpr double kLeastPivot = 1e-8;
constexpr double kLeastUnexplained = 1e-12;  // of 1 − ρ²
constexpr double kLeastRadius = 1e-7;        // float32 cannot tell closer points apart

// Principal components come from this many subspace iterations. They start from `count` fixed
// random combinations of the rows, and each row joins kSketchUses of those.
constexpr int kSubspaceIterations = 2;
constexpr Index kSketchUses = 4;
inline Index sketch_target(Index row, Index use, Index count) {
  return use == 0 ? row % count : Index(random_bits(row, kSketchUses + use) % count);
}
inline double sketch_weight(Index row, Index use) { return random_unit(row, use) - 0.5; }

// A Fisher-Yates shuffle.
template <class T>
void shuffle_rows(T* rows, std::uint64_t n, std::uint64_t seed) {
  for (std::uint64_t i = 1; i < n; ++i) {
    std::swap(rows[i], rows[(random_bits(seed, i) >> 32) * (i + 1) >> 32]);
  }
}

// Twice rank i of n, stretched to `given` rows. Each rank moves by up to a quarter, so that no two
// distances between normal scores are equal.
IB_SHARED inline double jittered_rank(std::uint64_t seed, Index i, Index n, Index given) {
  return (i + 0.75 + 0.5 * random_unit(seed, i)) * (2 * double(given + 1) / double(n + 1));
}

// Information is symmetric, so the candidates read out from whichever side suits them: the one that
// is not labels, or else the wider, or else the one with more distinct rows.
inline bool reads_out_from_x(bool x_labels, Index x_width, Index x_distinct, bool y_labels,
                             Index y_width, Index y_distinct) {
  if (x_labels != y_labels) return y_labels;
  if (x_width != y_width) return x_width > y_width;
  return x_distinct >= y_distinct;
}

// A side with more columns is replaced by this many principal components.
IB_SHARED inline Index most_components(Index n) {
  return lesser(greater(n / 4, Index(1)), Index(2048));
}

// Whether a side has so few distinct rows that they can be tried as class labels.
IB_SHARED inline bool is_discrete(Index n_distinct, Index n) {
  return n_distinct <= greater(n / 5, Index(2));
}

// Whether a table has so many rows for each cell that no other candidate could add to it.
IB_SHARED inline bool table_suffices(Index x_distinct, Index y_distinct, Index n) {
  return x_distinct * y_distinct <= greater(n / 30, Index(4));
}

// Whether `repeats` equal rows of (x, y) are resampled copies of one row, judging by a side that is
// mostly distinct and on which `sharing` rows have their value. Copies would inflate any estimate.
IB_SHARED inline bool are_copies(Index repeats, Index sharing, Index n_distinct, Index n) {
  return repeats == sharing && repeats <= 10 && n_distinct >= greater(n / 4, Index(12));
}

// Whether KSG against y's values as classes finds all that KSG against them as numbers would.
IB_SHARED inline bool classes_suffice(Index x_width, Index n_classes) {
  return x_width <= kMostRankedClassColumns && n_classes <= 16;
}

// Whether discriminant analysis is worth its cost, which grows with the classes. Numbers that only
// may be labels are already served by the other candidates.
IB_SHARED inline bool tries_discriminant(Index n_classes, Index n_features, bool known_labels) {
  return n_classes <= 2048 && (known_labels || n_classes <= 16 * n_features);
}

// KSG takes time near n² in many columns. So it is averaged over at most kMostBlocks blocks of at
// most this many rows.
IB_SHARED inline Index most_block_rows(Index width) {
  return width <= 2 ? Index(1) << 31 : width <= 4 ? 32768 : 10000;
}
constexpr Index kMostBlocks = 8;

// A held-out read-out counts if its correlation with a target exceeds this.
IB_SHARED inline double least_readout_correlation(Index n) { return 5 / ::sqrt(double(n)); }

// A canonical correlation of p with q columns is clear of chance above this.
IB_SHARED inline double least_canonical_correlation(Index p, Index q, Index n) {
  return 1.2 * (::sqrt(double(p)) + ::sqrt(double(q))) / ::sqrt(double(n));
}

// Radial variates weight their columns by this many bumps, a unit apart in the radius's normal
// score.
constexpr Index kRadialKnots = 5;
IB_SHARED inline double radial_weight(double score, Index knot) {
  const double distance = score - (knot - (kRadialKnots - 1) / 2.0);
  return ::exp(-0.5 * distance * distance);
}

// Whether there are rows enough to fit radial variates to this many columns.
IB_SHARED inline bool tries_radial_variates(Index width, Index n) {
  return kRadialKnots * width <= lesser(n / 20, Index(256));
}

// The correlation that radial variates need. Weaker ones hold less information than KSG's noise.
IB_SHARED inline double least_radial_correlation(Index p, Index q, Index n) {
  return greater(0.3, least_canonical_correlation(p, q, n - n / kFolds));
}

// How far the entropy of n white rows falls short of a normal's, by Kozachenko and Leonenko's
// estimate. `log_side` is the mean logarithm of twice the distance to neighbour kNeighbours[0].
inline double negentropy_from(double log_side, Index width, Index n) {
  const double entropy = digamma(double(n)) - digamma(kNeighbours[0]) + width * log_side;
  return width / 2.0 * ::log(2 * M_PI * M_E) - entropy;
}

// The negentropy of this many variates is clear of chance above this.
IB_SHARED inline double least_negentropy(Index width, Index n) {
  return 0.05 + 3 * ::sqrt(double(width) / double(n));
}

// One candidate's answer.
struct Estimate {
  Candidate candidate = Candidate::constant;
  double value = 0;
  double deviation = 0;    // its standard deviation under independence
  bool saturated = false;  // the value is about the most that the candidate can give
};

// With fewer rows, chance alone could saturate a candidate.
constexpr Index kFewestRowsToSaturate = 32;

// `log_determinant` is the sum of ln(1 − ρ²) over the canonical correlations of p with q columns.
// Its mean under independence, which Wilks' distribution gives exactly, is taken off.
IB_SHARED inline Estimate gaussian_estimate(Candidate candidate, double log_determinant, Index p,
                                            Index q, Index n) {
  double bias = 0;
  for (Index j = 1; j <= q; ++j) bias += digamma((n - j) / 2.0) - digamma((n - p - j) / 2.0);
  const bool saturated = -log_determinant > lesser(p, q) * ::log(double(n));
  return {candidate, -0.5 * (log_determinant + bias), ::sqrt(p * q / 2.0) / (n - p), saturated};
}

IB_SHARED inline double neighbour_deviation(Index k, Index n) {
  return 1.3 / ::sqrt(double(n) * k);
}

// `value` is the mean of KSG's estimates in `n_blocks` blocks of n rows.
IB_SHARED inline Estimate ksg_estimate(Candidate candidate, double value, Index k, Index n,
                                       Index n_blocks) {
  constexpr double kNearCeiling = 0.25;
  const bool saturated = value > digamma(double(n)) - digamma(double(k)) - kNearCeiling;
  // With so few rows, many distances between normal scores tie, and the value means nothing.
  const double deviation = n > 2 * k ? neighbour_deviation(k, n * n_blocks) : kInfinity;
  return {candidate, value, deviation, saturated};
}

// KSG's estimate against labels is the mean of these terms. `closer` of the n rows, the row itself
// included, are closer to it than the k-th neighbour in its class, or the last in a smaller class.
template <class Psi>
IB_SHARED inline double class_term(const Psi& psi, Index k, Index class_size, Index closer,
                                   Index n) {
  if (class_size < 2) return 0;
  k = lesser(k, class_size - 1);
  return psi(n) - psi(class_size) + psi(k) - psi(greater(closer, k));
}

// The deviation of a likelihood ratio with these degrees of freedom, as information.
IB_SHARED inline double chi_square_deviation(double freedom, Index n) {
  return ::sqrt(freedom / 2) / n;
}

// The rows fill no more than n cells, which bounds the degrees of freedom.
IB_SHARED inline double table_deviation(Index x_distinct, Index y_distinct, Index n) {
  return chi_square_deviation(double(lesser((x_distinct - 1) * (y_distinct - 1), 2 * n)), n);
}

// Whether y's few values act as labels: a linear read-out finds much more in them as classes than
// as numbers, and more than the other candidates for numbers are likely to.
IB_SHARED inline bool order_is_arbitrary(const Estimate& as_numbers, const Estimate& as_classes,
                                         Index n_classes) {
  const double least = greater(2 * as_numbers.value, 0.25 * ::log(double(n_classes)));
  return as_classes.candidate == Candidate::discriminant && as_classes.value > least;
}

// Keeps the best of the estimates offered to it. The first needs to pass no gate, so it should have
// mean zero under independence.
class Choice {
 public:
  // `ceiling` is the entropy of the labels, if a side has labels.
  IB_SHARED explicit Choice(double ceiling) : ceiling_(ceiling) {}

  // The value that an estimate with this deviation must exceed to win.
  IB_SHARED double needed(double deviation) const {
    if (best_.candidate == Candidate::constant) return -kInfinity;
    return greater(kGate * deviation, best_.value + kMargin * (deviation - best_.deviation));
  }
  IB_SHARED bool could_win(double deviation) const { return needed(deviation) < ceiling_; }

  IB_SHARED void offer(Estimate estimate) {
    estimate.value = lesser(ceiling_, estimate.value);
    // Labels have a finite entropy, which is a true answer.
    if (ceiling_ < kInfinity) estimate.saturated = false;
    if (estimate.value > needed(estimate.deviation)) best_ = estimate;
  }
  IB_SHARED const Estimate& best() const { return best_; }

 private:
  double ceiling_;
  Estimate best_;
};

}  // namespace ib::mi::automatic
