// Mutual information from samples, on the CPU.
#pragma once

#include "core/samples.hpp"
#include "runtime/pool.hpp"

namespace ib::mi {

// Every layer against one y. Group g is rows [bounds[g], bounds[g + 1]) of each.
struct Problem {
  const Samples* layers;
  Index n_layers;
  Samples y;
  const Index* bounds;
  Index n_groups;
};

struct Results {
  double* values;  // (1 + n_permutations, n_layers, n_groups); NaN where the status is an error
  Index* live;     // (n_layers, n_groups): columns that are not constant
  Status* status;  // (n_layers, n_groups)
};

// Faults in the data are reported through `status`. Throws std::invalid_argument for bad options.
void layerwise_information(runtime::Context& context, const Problem& problem,
                           const Options& options, const Results& results);

// One pair of n rows. Permutations in `options` are ignored.
Status mutual_information(runtime::Context& context, const Samples& x, const Samples& y, Index n,
                          Options options, double& value);

}  // namespace ib::mi
