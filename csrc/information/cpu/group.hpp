// What an estimator on the CPU is given: one group of rows, with all its layers, so that they can
// share the work on y. The estimators themselves are declared at the end.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "information/cpu/columns.hpp"
#include "information/cpu/estimate.hpp"

namespace ib::mi {

// Calls body(item) for every item. Those too large to share the threads evenly run one at a time,
// which leaves the pool to the loops inside them; the rest run side by side, largest first.
template <class Cost, class Body>
void for_each_balanced(runtime::Context& context, Index n_items, const Cost& cost,
                       const Body& body) {
  if (n_items == 1) return body(Index(0));
  std::vector<Index> items(n_items);
  std::iota(items.begin(), items.end(), Index(0));
  std::stable_sort(items.begin(), items.end(), [&](Index a, Index b) { return cost(a) > cost(b); });
  double left = 0;
  for (const Index item : items) left += cost(item);
  Index alone = 0;
  for (; alone < n_items && cost(items[alone]) * context.threads() > left; ++alone) {
    left -= cost(items[alone]);
    body(items[alone]);
  }
  runtime::parallel_for(context, n_items - alone, [&](Index i, int) { body(items[alone + i]); });
}

// psi(i) for 1 <= i <= n, by its recurrence, which is restarted often so that no error builds up.
class DigammaTable {
 public:
  explicit DigammaTable(Index n) : values_(n + 1) {
    for (Index i = 1; i <= n; ++i) {
      values_[i] = i % 1024 == 1 ? digamma(double(i)) : values_[i - 1] + 1 / double(i - 1);
    }
  }
  double operator()(Index i) const { return values_[i]; }

 private:
  runtime::Buffer<double> values_;
};

// One layer in one group, and where its results go. Both it and y are finite, and not constant.
struct ResultCell {
  Index layer;
  const Columns& x;
  double* values;  // draw i goes to values[i * step]
  Index step;
  Status& status;
};

class Pairing;

struct Group {
  runtime::Context& context;
  const Problem& problem;
  const EstimatorOptions& options;
  const Results& results;
  Index index;
  const Columns& y;
  char* check_duplicates;  // by layer; an estimator that has ruled duplicates out clears it
  const Pairing& pairing;

  Index n() const { return y.n; }
  Samples layer(Index i) const { return problem.layers[i].from(problem.bounds[index]); }
  Index n_draws() const { return 1 + options.n_permutations; }
  // In this draw, row i of x goes with row partner[i] of y.
  void pair(Index* partner, Index draw) const;
  void set_chosen(Index layer, std::int8_t candidate) const {
    if (results.chosen) results.chosen[layer * problem.n_groups + index] = candidate;
  }

  // Calls body(layer) for every layer, in parallel.
  template <class Body>
  void for_each_layer(const Body& body) const {
    const auto cost = [&](Index layer) { return 4.0 + double(problem.layers[layer].width); };
    for_each_balanced(context, problem.n_layers, cost, body);
  }
  // Records the layer's live columns, and calls body(cell) unless a side is constant or not finite.
  template <class Body>
  void with_cell(Index layer, const Columns& x, const Body& body) const {
    const Index at = layer * problem.n_groups + index, step = problem.n_layers * problem.n_groups;
    results.live[at] = x.width();
    if (!x.finite) results.status[at] = Status::x_not_finite;
    if (!x.finite || x.width() == 0 || y.width() == 0) return;
    body(ResultCell{layer, x, results.values + at, step, results.status[at]});
  }
  // The same, from the layer's samples. A sparse column is read with its zeros filled in.
  template <class Body>
  void with_cell(Index layer, const Body& body) const {
    Samples x = this->layer(layer);
    std::vector<Index> entries;
    if (const SparsePattern* sparse = problem.sparse) {
      entries.assign(n(), sparse->starts[problem.n_layers]);
      for (Index i = sparse->starts[layer]; i < sparse->starts[layer + 1]; ++i) {
        entries[sparse->rows[i]] = i;
      }
      x.order = entries.data();
    }
    with_cell(layer, Columns(context, x, n()), body);
  }
  template <class Body>
  void for_each_cell(const Body& body) const {
    for_each_layer([&](Index layer) { with_cell(layer, body); });
  }
};

void estimate_auto(const Group& group);
void estimate_ksg(const Group& group);
void estimate_linear(const Group& group);
void estimate_binned(const Group& group);
// The same given z, which is finite and not constant.
void estimate_auto(const Group& group, const Columns& z);
void estimate_ksg(const Group& group, const Columns& z);
void estimate_linear(const Group& group, const Columns& z);
// What KSG gives if x and y are both class labels.
void estimate_classes(const Group& group, const ResultCell& cell);

// Whether many rows of (x, y) are copies of others, beyond what ties in x and in y would explain.
bool has_duplicate_rows(const Samples& x, const Samples& y, Index n);

}  // namespace ib::mi
