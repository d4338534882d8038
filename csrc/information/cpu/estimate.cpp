// Hands each group to the chosen estimator, and then looks for duplicated rows in it.
#include <cmath>
#include <memory>

#include "information/cpu/conditional/pairing.hpp"
#include "information/cpu/group.hpp"
#include "information/duplicate_rows.hpp"

namespace ib::mi {
namespace {

void run_estimator(const Group& group) {
  switch (group.options.method) {
    case Method::ksg:
    case Method::ksg2:
      return estimate_ksg(group);
    case Method::linear:
    case Method::copula:
      return estimate_linear(group);
    case Method::binned:
      return estimate_binned(group);
    case Method::automatic:
      return estimate_auto(group);
  }
}

void run_conditional_estimator(const Group& group, const Columns& z) {
  if (group.options.method == Method::automatic) return estimate_auto(group, z);
  if (group.options.method == Method::ksg) return estimate_ksg(group, z);
  estimate_linear(group, z);
}

// The status that the whole group shares, if any.
Status estimate_group(runtime::Context& context, const Problem& problem,
                      const EstimatorOptions& options, const Results& results, Index index) {
  const Index first = problem.bounds[index], n = problem.bounds[index + 1] - first;
  if (n < fewest_rows(options.method, options.k)) return Status::too_few_rows;
  const Columns y(context, problem.y.from(first), n);
  if (!y.finite) return Status::y_not_finite;
  std::vector<char> check_duplicates(problem.n_layers, true);
  std::unique_ptr<Columns> z;
  if (problem.given) z = std::make_unique<Columns>(context, problem.given->from(first), n);
  // A constant tells nothing, so the estimate given one is the plain estimate.
  if (z && z->width() == 0) z.reset();
  if (z && z->width() > most_given_columns(n)) return Status::too_few_rows;
  const Pairing pairing(context, problem, options, index, y, z.get());
  const Group group{context, problem, options, results, index, y, check_duplicates.data(), pairing};
  if (y.width() == 0) {
    group.for_each_cell([](const ResultCell&) {});
    return Status::ok;
  }
  z ? run_conditional_estimator(group, *z) : run_estimator(group);
  if (problem.matrix) return Status::ok;
  const Index widest = widest_layer(results, problem.n_layers, problem.n_groups, index);
  const bool duplicates = check_duplicates[widest] &&
                          results.live[widest * problem.n_groups + index] > 0 &&
                          has_duplicate_rows(group.layer(widest), y.samples, n);
  return duplicates ? Status::duplicates : Status::ok;
}

}  // namespace

void Group::pair(Index* partner, Index draw) const { pairing.pair(partner, draw); }

void layerwise_information(runtime::Context& context, const Problem& problem,
                           const EstimatorOptions& options, const Results& results) {
  const Index n_cells = problem.n_layers * problem.n_groups, n_draws = 1 + options.n_permutations;
  if (n_cells == 0) return;
  std::fill_n(results.values, n_draws * n_cells, 0.0);
  std::fill_n(results.live, n_cells, 0);
  std::fill_n(results.status, n_cells, Status::ok);
  if (results.chosen) std::fill_n(results.chosen, n_cells, 0);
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
                          EstimatorOptions options, double& value) {
  const Index bounds[] = {0, n};
  Index live;
  Status status;
  options.n_permutations = 0;
  layerwise_information(context, {&x, 1, y, bounds, 1}, options, {&value, &live, &status});
  return status;
}

}  // namespace ib::mi
