// The rows of one estimate, as the candidates see them: without resampled copies, and in a random
// order that depends on the data but not on the order in which they were given.
//
// Folds and the breaking of ties follow from that order and its seed. A fixed seed would give every
// sample of tied rows the same luck, which would not average out over groups.
#pragma once

#include "information/cpu/auto/variable.hpp"
#include "information/cpu/group.hpp"

namespace ib::mi::automatic {

// The functions of the ranks that a group's layers share.
struct RankTables {
  DigammaTable psi;
  std::vector<double> normal_scores;  // by doubled rank, from 1 to 2n + 1

  RankTables(Context& context, Index n);
};

// One column for a neighbour search: each row's value, and the rows in rising order of it.
struct OrderedColumn {
  std::vector<float> values;
  std::vector<Row> order;
};
using OrderedColumns = std::vector<OrderedColumn>;

// Row i of the sample is row rows[i] of the variable.
struct Side {
  const Variable& variable;
  std::vector<Row> rows;
};

// Each row's class, and the size of each class.
struct Labels {
  std::vector<Row> codes, sizes;

  Labels(std::vector<Row> codes, std::vector<Row> sizes)
      : codes(std::move(codes)), sizes(std::move(sizes)) {}
  // A class for each of the side's distinct rows.
  explicit Labels(const Side& side);
  Index count() const { return Index(sizes.size()); }
};

// In a search given z, z's classes lie this far apart: over twice as far as any two normal scores.
constexpr float kClassDistance = 32;

class Sample {
 public:
  // Row i of x goes with row partner[i] of y, and with row i of z if there is one.
  Sample(Context& context, const RankTables& tables, const Variable& x, const Variable& y,
         const Index* partner, const Variable* z = nullptr);
  // Every row, in the order given. Such a sample cannot break ties.
  Sample(Context& context, const RankTables& tables, const Variable& x, const Variable& y);

  Index n() const { return Index(x.rows.size()); }
  // A new seed at each call.
  std::uint64_t next_seed() { return random_bits(seed_, n_seeds_++); }

  // A side's columns as they are, or as the normal scores of their mid-ranks.
  Dense raw(const Side& side) const;
  Dense normal_scores(const Side& side) const;
  // Normal scores with ties broken at random, which leaves the information as it is.
  OrderedColumns untied(const Side& side);
  OrderedColumns untied(Block values);

  Context& context;
  const RankTables& tables;
  Side x, y;
  // What the neighbour searches condition on. `given` is left empty if it is too wide to search.
  Index given_width = 0;
  OrderedColumns given;

  // Whether a neighbour search has room for this many columns beside the given ones.
  bool can_search(Index width) const { return width + given_width <= kMostAllColumns; }

 private:
  OrderedColumn scores_in_order(std::vector<Row> order) const;

  std::uint64_t seed_ = 0, n_seeds_ = 0;
  std::vector<float> untied_scores_;  // by rank
};

// The values of some ordered columns, as the rows of a matrix.
Dense values_of(const OrderedColumns& columns);
// The rows of a matrix, with their values kept.
OrderedColumns ordered(Context& context, Block values);

}  // namespace ib::mi::automatic
