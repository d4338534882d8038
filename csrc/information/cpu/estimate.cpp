#include <cmath>
#include <stdexcept>

#include "information/duplicate_rows.hpp"
#include "information/cpu/group.hpp"

namespace ib::mi {
namespace {

void check(const Problem& problem, const Options& options) {
  if (options.method < Method::ksg || options.method > Method::binned) {
    throw std::invalid_argument("method is not one of ksg, ksg2, linear, copula and binned.");
  }
  if (options.k < 1 || options.k > kMaxNeighbours) {
    throw std::invalid_argument("k must be from 1 to 1024.");
  }
  bool negative = options.bins < 0 || options.n_permutations < 0 || problem.y.width < 0;
  for (Index i = 0; i < problem.n_layers; ++i) negative |= problem.layers[i].width < 0;
  if (negative) throw std::invalid_argument("widths, bins and n_permutations cannot be negative.");
}

// The status that the whole group shares, if any.
Status estimate_group(runtime::Context& context, const Problem& problem, const Options& options,
                      const Results& results, Index index) {
  const Index first = problem.bounds[index], n = problem.bounds[index + 1] - first;
  const bool neighbours = options.method <= Method::ksg2;
  if (n <= (neighbours ? options.k : 1)) return Status::too_few_rows;
  const Columns y(context, problem.y.from(first), n);
  if (!y.finite) return Status::y_not_finite;
  std::vector<char> may_repeat(problem.n_layers, true);
  const Group group{context, problem, options, results, index, y, may_repeat.data()};
  if (y.width() == 0) {
    group.for_each_cell([](const Cell&) {});
    return Status::ok;
  }
  (neighbours                         ? estimate_ksg
   : options.method == Method::binned ? estimate_binned
                                      : estimate_readout)(group);
  if (problem.matrix) return Status::ok;
  const Index widest = widest_layer(results, problem.n_layers, problem.n_groups, index);
  const bool repeated = may_repeat[widest] && results.live[widest * problem.n_groups + index] > 0 &&
                        has_repeated_rows(group.layer(widest), y.samples, n);
  return repeated ? Status::repeated : Status::ok;
}

}  // namespace

void layerwise_information(runtime::Context& context, const Problem& problem,
                           const Options& options, const Results& results) {
  check(problem, options);
  const Index n_cells = problem.n_layers * problem.n_groups, n_draws = 1 + options.n_permutations;
  if (n_cells == 0) return;
  std::fill_n(results.values, n_draws * n_cells, 0.0);
  std::fill_n(results.live, n_cells, 0);
  std::fill_n(results.status, n_cells, Status::ok);
  const auto rows = [&](Index g) { return double(problem.bounds[g + 1] - problem.bounds[g]); };
  for_each_balanced(context, problem.n_groups, rows, [&](Index index) {
    const Status shared = estimate_group(context, problem, options, results, index);
    for (Index at = index; at < n_cells; at += problem.n_groups) {
      results.status[at] = std::max(results.status[at], shared);
      if (results.status[at] < Status::x_not_finite) continue;
      for (Index draw = 0; draw < n_draws; ++draw) results.values[draw * n_cells + at] = NAN;
    }
  });
}

Status mutual_information(runtime::Context& context, const Samples& x, const Samples& y, Index n,
                          Options options, double& value) {
  const Index bounds[] = {0, n};
  Index live;
  Status status;
  options.n_permutations = 0;
  layerwise_information(context, {&x, 1, y, bounds, 1}, options, {&value, &live, &status});
  return status;
}

}  // namespace ib::mi
