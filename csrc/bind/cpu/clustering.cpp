// Binds the hard clusterings. A `table` is a CpuJoint, whose entries the kernels check.
#include "solver/cpu/clustering.hpp"

#include "bind/cpu/tables.hpp"

namespace ib::bind {
namespace {

using namespace py::literals;

// Returns (labels, the passes of the last stage, whether its last pass moved no row).
template <class T>
py::tuple partition(py::handle table, Index n_clusters, Index n_init, std::uint64_t seed,
                    int threads) {
  const Tables<T> tables = view_tables<T>(table);
  Array<Label> labels(tables.n_x);
  Label* const out = labels.mutable_data();
  Outcome outcome;
  run_released(threads, [&](runtime::Context& context) {
    outcome = IB_DISPATCH(find_partition<T>)(context, tables, {n_clusters, n_init, seed}, out);
  });
  return py::make_tuple(labels, outcome.n_passes, outcome.at_rest);
}

template <class T>
py::array linkage(py::handle table, int threads) {
  const Tables<T> tables = view_tables<T>(table);
  Array<double> merges({tables.n_x - 1, Index(sizeof(Merge) / sizeof(double))});
  Merge* const out = reinterpret_cast<Merge*>(merges.mutable_data());
  run_released(threads, [&](runtime::Context& context) {
    IB_DISPATCH(agglomerate<T>)(context, tables, out);
  });
  return merges;
}

// About the memory of the search's largest part: the sums of each trial that runs at once.
double partition_bytes(Index n_x, Index n_y, Index n_clusters, int threads) {
  constexpr double kSumBytes = sizeof(double) + 2 * sizeof(float);
  const Index at_once = lesser(Index(runtime::Context(threads).threads()), kTrialsAtOnce);
  return double(at_once) * (kSumBytes * double(trial_capacity(n_clusters)) * double(n_y) +
                            sizeof(Label) * double(n_x));
}

const Binding binding([](py::module_& module) {
  module.def("partition", by_precision(partition<float>, partition<double>), "table"_a,
             "n_clusters"_a, "n_init"_a, "seed"_a, "threads"_a);
  module.def("partition_bytes", partition_bytes, "n_x"_a, "n_y"_a, "n_clusters"_a, "threads"_a);
  module.def("agglomerate", by_precision(linkage<float>, linkage<double>), "table"_a, "threads"_a);
});

}  // namespace
}  // namespace ib::bind
