// The class-neighbour candidate: KSG against labels, which finds classes of any shape.
//
// In a few columns it searches a tree of normal scores. In more, no tree helps, so it measures
// Euclidean distances among the leading principal components by matrix products. It then averages
// over a limited number of rows, which keeps the time linear in n, and stops once it cannot win.
#include <cmath>

#include "information/cpu/auto/candidates.hpp"

namespace ib::mi::automatic {
namespace {

// Rows in one product, and between two looks at whether the candidate can still win.
constexpr Index kBatch = 24, kRound = 8 * kBatch;
// It gives up when it is this many standard errors short.
constexpr double kStandardErrorsShort = 2;

// The first rows of a sample, sorted by class, laid out so that one product ranks their distances.
class ClassPoints {
 public:
  ClassPoints(Sample& sample, Block features, const Labels& labels)
      : sample_(sample),
        labels_(labels),
        points_(features.rows + 1, features.columns),
        starts_(labels.count() + 1),
        places_(features.columns) {
    for (Index i = 0; i < n(); ++i) ++starts_[labels.codes[i] + 1];
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    std::vector<Index> next = starts_;
    for (Index i = 0; i < n(); ++i) places_[i] = next[labels.codes[i]]++;
    // A little noise breaks ties among the distances. The last row holds the squared lengths.
    const double noise = kDistanceNoise * std::sqrt(dot(features[0], features[0], n()) / n());
    double* lengths = points_[features.rows];
    std::fill_n(lengths, n(), 0.0);
    for (Index c = 0; c < features.rows; ++c) {
      const std::uint64_t seed = sample.next_seed();
      double* values = points_[c];
      for (Index i = 0; i < n(); ++i)
        values[places_[i]] = features[c][i] + noise * random_unit(seed, i);
      for (Index i = 0; i < n(); ++i) lengths[i] += values[i] * values[i];
    }
  }

  Index n() const { return points_.columns; }

  // Writes terms[scale][row] for a batch of rows.
  void write_terms(Range rows, Block terms) const {
    const Index width = points_.rows - 1;
    const Dense queries(rows.size(), width + 1);
    for (Index i = 0; i < rows.size(); ++i) {
      for (Index c = 0; c < width; ++c) queries[i][c] = -2 * points_[c][places_[rows.begin + i]];
      queries[i][width] = 1;
    }
    // Squared distances, less the query's own squared length.
    const Dense distances = multiply(sample_.context, queries, points_);
    for (Index row = rows.begin; row < rows.end; ++row) {
      const double* all = distances[row - rows.begin];
      const Index first = starts_[labels_.codes[row]],
                  size = starts_[labels_.codes[row] + 1] - first;
      double nearest[kMostNearest];  // in its class, starting with itself
      IB_DISPATCH(smallest_values)(all + first, size, nearest);
      for (int scale = 0; scale < kScales; ++scale) {
        const Index k = kNeighbours[scale];
        const Index closer = IB_DISPATCH(count_below)(all, n(), nearest[lesser(k, size - 1)]);
        terms[scale][row] = class_term(sample_.tables.psi, k, size, closer, n());
      }
    }
  }

 private:
  const Sample& sample_;
  const Labels& labels_;
  Dense points_;
  std::vector<Index> starts_, places_;  // of each class, and of each row
};

struct Mean {
  double value, standard_error;

  static Mean of(const double* terms, Index n) {
    const double mean = std::accumulate(terms, terms + n, 0.0) / n;
    return {mean, std::sqrt(greater(dot(terms, terms, n) / n - mean * mean, 0.0) / n)};
  }
};

}  // namespace

void offer_class_neighbours(Sample& sample, const Predictor& x, const View& view,
                            const Labels& labels, Choice& choice) {
  if (x.width() <= kMostRankedClassColumns) {
    const OrderedColumns scores = sample.untied(x.side);
    return offer_neighbours(sample, Candidate::class_neighbours, x, scores, labels, choice);
  }
  const Index n_queries = lesser(sample.n(), kMostQueries);
  const auto deviation = [&](int scale) {
    return neighbour_deviation(kNeighbours[scale], n_queries);
  };
  if (!choice.could_win(deviation(kScales - 1))) return;
  Block features = view.features.column_range({0, lesser(sample.n(), kMostPoints)});
  Dense components;
  if (view.rank() > kMostClassAxes || features.rows > 2 * kMostClassAxes) {
    features = components = principal_components(sample.context, features, kMostClassAxes);
  }
  const ClassPoints points(sample, features, labels);
  const Dense terms(kScales, n_queries);
  for (Index first = 0; first < n_queries; first += kRound) {
    const Index last = lesser(first + kRound, n_queries);
    runtime::parallel_for(sample.context, ceil_div(last - first, kBatch), [&](Index batch, int) {
      points.write_terms({first + batch * kBatch, lesser(last, first + (batch + 1) * kBatch)},
                         terms);
    });
    bool may_win = false;
    for (int scale = 0; scale < kScales; ++scale) {
      const Mean mean = Mean::of(terms[scale], last);
      const double hope = mean.value + kStandardErrorsShort * mean.standard_error;
      may_win |= is_wanted(Scales::both, scale, x) && hope > choice.needed(deviation(scale));
    }
    if (!may_win) return;
  }
  for (int scale = 0; scale < kScales; ++scale) {
    if (!is_wanted(Scales::both, scale, x)) continue;
    const double value = Mean::of(terms[scale], n_queries).value;
    choice.offer({Candidate::class_neighbours, value, deviation(scale)});
  }
}

}  // namespace ib::mi::automatic
