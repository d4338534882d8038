// The kernels behind auto_steps.hpp. Each thread writes results of its own, and waits for no other.
#include "information/cuda/auto_steps.hpp"

#include "common/cpu/hash_codes.hpp"
#include "information/auto.hpp"
#include "information/cuda/batch.cuh"
#include "information/normal_quantile.hpp"

namespace ib::cuda::automatic {
namespace {

using namespace mi::automatic;

template <class Body>
__global__ void run_each(Index count, Body body) {
  for (Index at = samples::first_thread(); at < count; at += samples::all_threads()) body(at);
}

// Queues body(at) for every `at` below `count`.
template <class Body>
void for_each(Stream stream, Index count, const Body& body) {
  constexpr int kThreads = 128;
  launch(stream, run_each<Body>, {blocks_for(stream, count, kThreads), kThreads}, count, body);
}

struct FindRuns {
  Index length;
  const double *keys, *sorted;
  Index *first, *last;

  __device__ void operator()(Index at) const {
    const double key = keys[at], *row = sorted + at / length * length;
    Index low = 0, high = 0;
    for (Index span = length; span > 1; span -= span / 2) {
      if (row[low + span / 2 - 1] < key) low += span / 2;
      if (row[high + span / 2] <= key) high += span / 2;
    }
    first[at] = low;
    last[at] = high + 1;
  }
};

struct HashRanks {
  Shape shape;
  const Index *ranks, *widths;
  double* out;

  __device__ void operator()(Index at) const {
    const Index sample = at / shape.length;
    const Index* own = ranks + sample * shape.width * shape.length + at % shape.length;
    HashCodes::Key hash = 0;
    for (Index c = 0; c < widths[sample]; ++c) hash = HashCodes::mix(hash + own[c * shape.length]);
    out[at] = random_unit(hash, 0);
  }
};

struct HashPairs {
  const Index *x, *y;
  Index* out;

  __device__ void operator()(Index at) const { out[at] = Index(random_bits(x[at], y[at])); }
};

struct FindCopies {
  Shape shape;
  const Index *repeats, *sharing, *n_distinct, *n;
  Index* out;

  __device__ void operator()(Index at) const {
    const Index sample = shape.sample_of(at);
    out[at] = are_copies(repeats[at], sharing[at], n_distinct[sample], n[sample]);
  }
};

struct DrawUnits {
  Index length;
  const Index* seeds;
  double* out;

  __device__ void operator()(Index at) const {
    out[at] = random_unit(seeds[at / length], at % length);
  }
};

__device__ double normal_score(Index doubled_rank, Index n) {
  const Index from_end = greater(lesser(doubled_rank, 2 * (n + 1) - doubled_rank), Index(1));
  const double score = mi::normal_quantile(0.5 * double(from_end) / double(n + 1));
  return doubled_rank > n + 1 ? -score : score;
}

struct NormalScores {
  Shape shape;
  const Index *ranks, *given;
  double* out;

  __device__ void operator()(Index at) const {
    out[at] = normal_score(ranks[at], given[shape.sample_of(at)]);
  }
};

struct UntiedScores {
  Shape shape;
  const Index *seeds, *n, *given;
  double* out;

  __device__ void operator()(Index at) const {
    const Index sample = shape.sample_of(at), rows = given[sample];
    const double doubled = jittered_rank(seeds[sample], at % shape.length, n[sample], rows);
    const Index whole = Index(doubled);
    const double below = normal_score(whole, rows), above = normal_score(whole + 1, rows);
    out[at] = float(below + (doubled - whole) * (above - below));
  }
};

struct RadialWeights {
  Shape shape;
  const double* scores;
  double* out;

  __device__ void operator()(Index at) const {
    const double score = scores[shape.sample_of(at) * shape.length + at % shape.length];
    out[at] = radial_weight(score, at / shape.length % shape.width);
  }
};

constexpr int kFine = kNeighbours[0], kCoarse = kNeighbours[kScales - 1];
static_assert(kScales == 2);

// One point of a sample. The threads of a warp read the same other point together.
struct Query {
  Shape shape;
  const double* points;  // of its sample
  Index row;
  bool euclidean;

  // Squared, if it is Euclidean.
  __device__ double distance(Index other) const {
    double total = 0;
    for (Index c = 0; c < shape.width; ++c) {
      const double step = points[c * shape.length + row] - points[c * shape.length + other];
      total = euclidean ? fma(step, step, total) : greater(total, fabs(step));
    }
    return total;
  }
};

// The least distances offered, in rising order. The first is the query's from itself.
template <int kLast>
struct Nearest {
  double at[kLast + 1];

  __device__ Nearest() {
    for (double& distance : at) distance = kInfinity;
  }
  __device__ void offer(double distance) {
    if (!(distance < at[kLast])) return;
    int i = kLast;
    for (; i > 0 && distance < at[i - 1]; --i) at[i] = at[i - 1];
    at[i] = distance;
  }
};

struct LogSides {
  Shape shape;
  const double* points;
  const Index* n;
  Index n_queries;
  double* out;

  __device__ void operator()(Index at) const {
    const Index sample = at / n_queries, rows = n[sample];
    const Query query{shape, points + sample * shape.width * shape.length, at % n_queries, false};
    out[at] = 0;
    if (query.row >= rows) return;
    Nearest<kFine> nearest;
    for (Index other = 0; other < rows; ++other) nearest.offer(query.distance(other));
    out[at] = log(2 * greater(nearest.at[lesser(Index(kFine), rows - 1)], kLeastRadius));
  }
};

struct ClassTerms {
  Shape shape;
  const double* points;
  const Index *codes, *n;
  bool euclidean;
  Index n_queries;
  double* out;

  __device__ void operator()(Index at) const {
    const Index sample = at / n_queries, row = at % n_queries, rows = n[sample];
    double* terms = out + sample * kScales * n_queries + row;
    terms[0] = terms[n_queries] = 0;
    if (row >= rows) return;
    const Query query{shape, points + sample * shape.width * shape.length, row, euclidean};
    const Index* labels = codes + sample * shape.length;
    Nearest<kCoarse> nearest;
    Index class_size = 0;
    for (Index other = 0; other < rows; ++other) {
      if (labels[other] != labels[row]) continue;
      nearest.offer(query.distance(other));
      ++class_size;
    }
    const double fine = nearest.at[lesser(Index(kFine), class_size - 1)];
    const double coarse = nearest.at[lesser(Index(kCoarse), class_size - 1)];
    Index within_fine = 0, within_coarse = 0;
    for (Index other = 0; other < rows; ++other) {
      const double distance = query.distance(other);
      within_fine += distance < fine;
      within_coarse += distance < coarse;
    }
    const auto psi = [](Index count) { return mi::digamma(double(count)); };
    terms[0] = class_term(psi, kFine, class_size, within_fine, rows);
    terms[n_queries] = class_term(psi, kCoarse, class_size, within_coarse, rows);
  }
};

}  // namespace

void find_runs(Stream stream, Shape shape, const double* keys, const double* sorted, Index* first,
               Index* last) {
  for_each(stream, shape.size(), FindRuns{shape.length, keys, sorted, first, last});
}

void hash_ranks(Stream stream, Shape shape, const Index* ranks, const Index* widths, double* out) {
  for_each(stream, shape.samples * shape.length, HashRanks{shape, ranks, widths, out});
}

void hash_pairs(Stream stream, Index size, const Index* x, const Index* y, Index* out) {
  for_each(stream, size, HashPairs{x, y, out});
}

void find_copies(Stream stream, Shape shape, const Index* repeats, const Index* sharing,
                 const Index* n_distinct, const Index* n, Index* out) {
  for_each(stream, shape.size(), FindCopies{shape, repeats, sharing, n_distinct, n, out});
}

void draw_units(Stream stream, Shape shape, const Index* seeds, double* out) {
  for_each(stream, shape.size(), DrawUnits{shape.length, seeds, out});
}

void normal_scores(Stream stream, Shape shape, const Index* ranks, const Index* given,
                   double* out) {
  for_each(stream, shape.size(), NormalScores{shape, ranks, given, out});
}

void untied_scores(Stream stream, Shape shape, const Index* seeds, const Index* n,
                   const Index* given, double* out) {
  for_each(stream, shape.size(), UntiedScores{shape, seeds, n, given, out});
}

void radial_weights(Stream stream, Shape shape, const double* scores, double* out) {
  for_each(stream, shape.size(), RadialWeights{shape, scores, out});
}

void log_sides(Stream stream, Shape shape, const double* points, const Index* n, Index n_queries,
               double* out) {
  for_each(stream, shape.samples * n_queries, LogSides{shape, points, n, n_queries, out});
}

void class_terms(Stream stream, Shape shape, const double* points, const Index* codes,
                 const Index* n, bool euclidean, Index n_queries, double* out) {
  for_each(stream, shape.samples * n_queries,
           ClassTerms{shape, points, codes, n, euclidean, n_queries, out});
}

}  // namespace ib::cuda::automatic
