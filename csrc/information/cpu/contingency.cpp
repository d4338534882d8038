// The sums of contingency.hpp. Cells of equal count have equal terms, so they are taken together.
#include "information/cpu/contingency.hpp"

namespace ib::mi {

Contingency::Contingency(const Group& group, Term term, Partition x, Partition y)
    : context_(group.context),
      n_(group.n()),
      group_(&group),
      term_(term),
      x_(std::move(x)),
      y_(std::move(y)),
      x_sizes_(sizes_of(x_.n_cells, [&](Index row) { return x_.cells[row]; })),
      y_sizes_(sizes_of(y_.n_cells, [&](Index row) { return y_.cells[row]; })) {}

Contingency::Contingency(runtime::Context& context, Term term, Sizes x, Sizes y)
    : context_(context), term_(term), x_sizes_(std::move(x)), y_sizes_(std::move(y)) {
  for (const auto& [size, cells] : x_sizes_) n_ += size * cells;
}

double Contingency::observed(Index draw) const {
  context_.check();
  runtime::Buffer<Index> partner;
  if (draw) group_->pair(partner.reserve(n_), draw);
  return total(sizes_of(x_.n_cells * y_.n_cells, [&](Index row) {
    return x_.cells[row] * y_.n_cells + y_.cells[draw ? partner[row] : row];
  }));
}

double Contingency::expected() const {
  // Most pairs of sizes ask for the same few terms.
  std::vector<double> known(lesser(x_sizes_.rbegin()->first, y_sizes_.rbegin()->first) + 1);
  const auto term = [&](Index count) {
    if (known[count] == 0) known[count] = term_(count);
    return known[count];
  };
  double sum = 0;
  for (const auto& [a, a_cells] : x_sizes_) {
    context_.check();
    for (const auto& [b, b_cells] : y_sizes_)
      sum += double(a_cells * b_cells) * expected_term(a, b, term);
  }
  return sum;
}

// Counts the rows in each cell: by sorting, if a table would have more cells than there are rows.
template <class CellOf>
Contingency::Sizes Contingency::sizes_of(Index n_cells, const CellOf& cell_of) const {
  const Index n = n_;
  Sizes sizes;
  if (n_cells > n) {
    runtime::Buffer<Ranked> items(n);
    for (Index row = 0; row < n; ++row) items[row] = {double(cell_of(row)), row};
    sort_ranked(context_, items.data(), n, 0);
    for_each_run(items.data(), n, [&](Index first, Index last) { ++sizes[last - first]; });
    return sizes;
  }
  std::vector<Index> counts(n_cells);
  for (Index row = 0; row < n; ++row) ++counts[cell_of(row)];
  for (const Index count : counts) {
    if (count) ++sizes[count];
  }
  return sizes;
}

double Contingency::total(const Sizes& sizes) const {
  double sum = 0;
  for (const auto& [count, cells] : sizes) sum += double(cells) * term_(count);
  return sum;
}

// The mean term for the overlap c of random sets of a and of b rows out of n. The
// hypergeometric weights are built outward from the mode until they vanish.
template <class TermOf>
double Contingency::expected_term(Index a, Index b, const TermOf& term) const {
  const Index n = n_;
  // The weight of c is that of c − 1 times gained(c) / lost(c).
  const auto gained = [&](Index c) { return double(a - c + 1) * (b - c + 1); };
  const auto lost = [&](Index c) { return double(c) * (n - a - b + c); };
  const Index low = greater(Index(0), a + b - n), high = lesser(a, b);
  const Index mode = std::clamp(Index((a + 1.0) * (b + 1.0) / (n + 2.0)), low, high);
  double mass = 1, total = term(mode);
  for (const Index step : {1, -1}) {
    double weight = 1;
    for (Index c = mode + step; low <= c && c <= high && weight > 1e-18; c += step) {
      weight *= step > 0 ? gained(c) / lost(c) : lost(c + 1) / gained(c + 1);
      mass += weight;
      total += weight * term(c);
    }
  }
  return total / mass;
}

}  // namespace ib::mi
