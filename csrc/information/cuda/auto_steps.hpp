// The steps of "auto" that torch and CuPy lack. pkg/infobottle/information/gpu_auto calls them.
//
// Every array is on the device. A stack holds several samples, each with a row for every variable
// and a column for every observation. `n` says how many of those each sample has, and the rest are
// padding.
#pragma once

#include "common/cuda/stream.hpp"

namespace ib::cuda::automatic {

struct Shape {
  Index samples, width, length;

  IB_SHARED Index size() const { return samples * width * length; }
  IB_SHARED Index sample_of(Index at) const { return at / (width * length); }
};

// For each key, the positions [first, last) that its equals take in its sorted row.
void find_runs(Stream stream, Shape shape, const double* keys, const double* sorted, Index* first,
               Index* last);
// A number in (0, 1) for each observation, from a hash of its first widths[sample] ranks.
void hash_ranks(Stream stream, Shape shape, const Index* ranks, const Index* widths, double* out);
// random_bits of each pair of codes.
void hash_pairs(Stream stream, Index size, const Index* x, const Index* y, Index* out);
// 1 where `are_copies` holds, and else 0.
void find_copies(Stream stream, Shape shape, const Index* repeats, const Index* sharing,
                 const Index* n_distinct, const Index* n, Index* out);
// Uniform numbers, from a seed for each row of the stack.
void draw_units(Stream stream, Shape shape, const Index* seeds, double* out);

// The normal scores of doubled ranks among given[sample] rows. Padding gets any finite value.
void normal_scores(Stream stream, Shape shape, const Index* ranks, const Index* given, double* out);
// The normal score of each jittered rank, rounded to float32 as on the CPU.
void untied_scores(Stream stream, Shape shape, const Index* seeds, const Index* n,
                   const Index* given, double* out);
// Row k of `out`, which has the shape, is knot k's weight for the sample's one row of scores.
void radial_weights(Stream stream, Shape shape, const double* scores, double* out);

// These two compare each of the first `n_queries` points with all n[sample], and give 0 for
// padding. The logarithm of the side of the cube that reaches the nearer of KSG's two neighbours.
void log_sides(Stream stream, Shape shape, const double* points, const Index* n, Index n_queries,
               double* out);
// (samples, scales, queries): `class_term`, in the Euclidean or else the maximum norm.
void class_terms(Stream stream, Shape shape, const double* points, const Index* codes,
                 const Index* n, bool euclidean, Index n_queries, double* out);

}  // namespace ib::cuda::automatic
