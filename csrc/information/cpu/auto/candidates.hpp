// The candidates of "auto" on the CPU, each in a file of its own. A function named offer_... makes
// its estimates and offers them to the Choice. estimate.cpp says which of them a sample gets.
#pragma once

#include "information/cpu/auto/sample.hpp"
#include "information/cpu/auto/view.hpp"

namespace ib::mi::automatic {

// The side from which the other is read out, in two views. Normal scores tame skew and outliers,
// and the raw columns keep linear relations among them, such as those of ReLU units, exact.
struct Predictor {
  const Side& side;
  View scores, raw;

  Predictor(const Sample& sample, const Side& side)
      : Predictor(sample.context, side, sample.normal_scores(side), sample.raw(side)) {}
  // From other columns that stand for the side, such as its residuals.
  Predictor(Context& context, const Side& side, Dense scores, Dense raw)
      : side(side), scores(context, std::move(scores)), raw(context, std::move(raw)) {}
  Index width() const { return side.variable.width(); }
};

inline bool reads_out_from(const Variable& x, const Variable& y) {
  return reads_out_from_x(x.labels, x.width(), x.n_distinct(), y.labels, y.width(), y.n_distinct());
}

// Writes one draw's answer into the results.
inline void report(const Group& group, const ResultCell& cell, Index draw, const Estimate& best) {
  cell.values[draw * cell.step] = best.value;
  if (draw > 0) return;
  group.set_chosen(cell.layer, std::int8_t(best.candidate));
  if (best.saturated && group.n() >= kFewestRowsToSaturate) cell.status = Status::saturated;
}

// Which of kNeighbours a KSG candidate tries.
enum class Scales { fine, coarse, both };

// Whether KSG's k-th scale is wanted. Wide neighbourhoods would jump between a discrete x's cells.
inline bool is_wanted(Scales scales, int scale, const Predictor& x) {
  if (x.side.variable.discrete) return scale == 0;
  return scales == Scales::both || scale == int(scales);
}

// gaussian.cpp. Offers the Gaussian candidates and, if they find variates in a y of several
// columns, those that use variates. Returns the view that fits better.
const View& offer_gaussian(Sample& sample, const Predictor& x, Dense y_scores, Choice& choice);

// radial_variates.cpp.
void offer_radial_variates(Sample& sample, const Predictor& x, const View& x_view,
                           const View& y_view, Choice& choice);

// neighbours.cpp. Offers KSG between a, which is made from x, and b, given sample.given. Neighbours
// are sought only within each of `n_parts` equal ranges of the rows.
void offer_neighbours(Sample& sample, Candidate candidate, Scales scales, const Predictor& x,
                      const OrderedColumns& a, const OrderedColumns& b, Choice& choice,
                      Index n_parts = 1);
// The same against labels.
void offer_neighbours(Sample& sample, Candidate candidate, const Predictor& x,
                      const OrderedColumns& a, const Labels& labels, Choice& choice);
// How far the entropy of white rows falls short of a normal's.
double negentropy(Context& context, Block white);

// summaries.cpp. `view` is the one of x's two that the linear read-out takes.
void offer_summaries(Sample& sample, const Predictor& x, const View& view, const Side& y,
                     const OrderedColumns& y_scores, Choice& choice);
void offer_class_summaries(Sample& sample, const Predictor& x, const View& view,
                           const Labels& labels, Choice& choice);

// discriminant.cpp. Returns the view that fits better.
const View& offer_discriminant(Sample& sample, const Predictor& x, const Labels& labels,
                               Choice& choice);

// class_neighbours.cpp.
void offer_class_neighbours(Sample& sample, const Predictor& x, const View& view,
                            const Labels& labels, Choice& choice);

// table.cpp. The estimate for each of the group's draws.
std::vector<Estimate> table_estimates(const Group& group, const Variable& x, const Variable& y);
// The estimate given z, with row i of x paired with row partner[i] of y.
Estimate table_estimate(const Group& group, const Variable& x, const Variable& y, const Variable& z,
                        const Index* partner);
// The estimate for a sparse column, from its stored entries alone. False if the table does not
// suffice.
bool estimate_sparse_table(const Group& group, Index column, const Variable& y);

}  // namespace ib::mi::automatic
