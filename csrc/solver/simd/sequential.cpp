// The CPU's entry point for `partition`: the search of solver/partition_search.hpp on a SimdTeam.
#include "solver/cpu/clustering.hpp"
#include "solver/simd/workspace.hpp"

namespace ib::IB_ISA {
namespace {

// Writes the labels anew, so that the heaviest of the n clusters is 0, as is a row without mass.
void number_by_weight(Workspace<double>& workspace, Span<Label> labels, Index n, Label* out) {
  const Margins<double>& table = workspace.table;
  const runtime::Buffer<double> weight(n);
  const runtime::Buffer<Index> order(n), number(n);
  for (Index z = 0; z < n; ++z) weight[z] = 0;
  for (Index x = 0; x < table.n_x; ++x) weight[labels[x]] += table.px[x];
  sort_descending(workspace.team, {weight.data()}, n, {order.data()});
  for (Index rank = 0; rank < n; ++rank) number[order[rank]] = rank;
  for (Index x = 0; x < table.n_x; ++x) out[x] = table.px[x] > 0 ? Label(number[labels[x]]) : 0;
}

}  // namespace

template <class T>
Outcome find_partition(runtime::Context& context, const Tables<T>& table,
                       const PartitionOptions& options, Label* labels) {
  Workspace<double> workspace(context);
  workspace.table.load(context, table, 0);
  const runtime::FlushSubnormals flush;
  auto search = workspace.make<PartitionSearch<SimdTeam<double>>>(options.n_clusters);
  search.begin({options.n_clusters, /*gamma=*/0});
  search.find(options.n_starts, options.seed);
  number_by_weight(workspace, search.labels, search.best.n_clusters, labels);
  return search.best;
}

template Outcome find_partition(runtime::Context&, const Tables<float>&, const PartitionOptions&,
                                Label*);
template Outcome find_partition(runtime::Context&, const Tables<double>&, const PartitionOptions&,
                                Label*);

}  // namespace ib::IB_ISA
