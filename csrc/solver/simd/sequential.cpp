// The CPU's entry point for `partition`: the search of solver/partition_search.hpp on a SimdTeam.
#include "solver/cpu/clustering.hpp"
#include "solver/simd/team.hpp"

namespace ib::IB_ISA {

template <class T>
Outcome find_partition(runtime::Context& context, const Tables<T>& table,
                       const PartitionOptions& options, Label* labels) {
  Workspace<double> workspace(context);
  workspace.table.load(context, table, 0);
  const runtime::FlushSubnormals flush;
  auto search = workspace.make<PartitionSearch<SimdTeam<double>>>(options.n_clusters);
  search.begin({options.n_clusters, /*gamma=*/0});
  search.find(options.n_starts, options.seed);
  for (Index x = 0; x < table.n_x; ++x) labels[x] = search.labels[x];
  return search.best;
}

template Outcome find_partition(runtime::Context&, const Tables<float>&, const PartitionOptions&,
                                Label*);
template Outcome find_partition(runtime::Context&, const Tables<double>&, const PartitionOptions&,
                                Label*);

}  // namespace ib::IB_ISA
