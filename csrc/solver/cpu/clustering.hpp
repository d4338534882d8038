// The CPU's hard clusterings of a table's rows, as the bindings call them.
#pragma once

#include "solver/cpu/solver.hpp"

namespace ib {

struct PartitionOptions {
  Index n_clusters, n_starts;
  std::uint64_t seed;
};

// Writes a label for each row, of the clustering that keeps the most relevance. The clusters are
// numbered from the heaviest.
IB_PER_ISA(template <class T>
           Outcome find_partition(runtime::Context& context, const Tables<T>& table,
                                  const PartitionOptions& options, Label* labels));

// A row of SciPy's linkage matrix. Rows are clusters 0 to X − 1, and merge i makes cluster X + i.
struct Merge {
  double first, second, height, size;
};

// Writes X − 1 merges. A height is the relevance lost so far.
IB_PER_ISA(template <class T>
           void agglomerate(runtime::Context& context, const Tables<T>& table, Merge* merges));

}  // namespace ib
