#include "cpu/contingency.hpp"

namespace ib::mi {

Contingency::Contingency(const Group& group, Term term, Partition x, Partition y)
    : group_(group),
      term_(term),
      x_(std::move(x)),
      y_(std::move(y)),
      x_sizes_(sizes_of(x_)),
      y_sizes_(sizes_of(y_)) {}

double Contingency::observed(Index draw) const {
  group_.context.check();
  Partition joint{std::vector<Index>(group_.n()), x_.n_cells * y_.n_cells};
  group_.pair(joint.cells.data(), draw);
  for (Index row = 0; row < group_.n(); ++row) {
    joint.cells[row] = x_.cells[row] * y_.n_cells + y_.cells[joint.cells[row]];
  }
  return total(sizes_of(joint));
}

double Contingency::expected() const {
  double sum = 0;
  for (const auto& [a, a_cells] : x_sizes_) {
    group_.context.check();
    for (const auto& [b, b_cells] : y_sizes_)
      sum += double(a_cells * b_cells) * expected_term(a, b);
  }
  return sum;
}

// A table of more cells than rows is never laid out.
Contingency::Sizes Contingency::sizes_of(const Partition& partition) const {
  const Index n = group_.n();
  Sizes sizes;
  if (partition.n_cells > n) {
    runtime::Buffer<Ranked> items(n);
    for (Index row = 0; row < n; ++row) items[row] = {double(partition.cells[row]), row};
    sort_ranked(group_.context, items.data(), n, 0);
    for_each_run(items.data(), n, [&](Index first, Index last) { ++sizes[last - first]; });
    return sizes;
  }
  std::vector<Index> counts(partition.n_cells);
  for (const Index cell : partition.cells) ++counts[cell];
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
double Contingency::expected_term(Index a, Index b) const {
  const Index n = group_.n();
  const auto rise = [&](Index c) {
    return double(a - c) * (b - c) / ((c + 1.0) * (n - a - b + c + 1));
  };
  const Index low = greater(Index(0), a + b - n), high = lesser(a, b);
  const Index mode = std::clamp(Index((a + 1.0) * (b + 1.0) / (n + 2.0)), low, high);
  double mass = 1, total = term_(mode);
  for (const Index step : {1, -1}) {
    double weight = 1;
    for (Index c = mode + step; low <= c && c <= high && weight > 1e-18; c += step) {
      weight *= step > 0 ? rise(c - 1) : 1 / rise(c);
      mass += weight;
      total += weight * term_(c);
    }
  }
  return total / mass;
}

}  // namespace ib::mi
