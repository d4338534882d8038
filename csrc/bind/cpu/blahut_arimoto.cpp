// Binds the rate-distortion function and the capacity. Python checks the shapes and the entries.
#include "solver/cpu/blahut_arimoto.hpp"

#include <pybind11/stl.h>

#include "bind/common.hpp"

namespace ib::bind {
namespace {

using namespace py::literals;

constexpr Index kColumns = std::size(kBlahutArimotoNames);
static_assert(sizeof(BlahutArimotoStats) == kColumns * sizeof(double));

Array<double> stats_rows(const std::vector<BlahutArimotoStats>& stats) {
  return Array<double>({Index(stats.size()), kColumns}, &stats.front().information);
}

// Returns (stats, marginals), with a row of each for each β.
py::tuple rate_distortion(const Array<double>& px, const Array<double>& distortion,
                          const Array<double>& betas, double tol, Index max_iter, int threads) {
  const Index n_x = distortion.shape(0), n_z = distortion.shape(1), n_betas = betas.size();
  std::vector<BlahutArimotoStats> stats(n_betas);
  Array<double> marginals({n_betas, n_z});
  const RateDistortionJob job{
      px.data(),    distortion.data(),       n_x, n_z, betas.data(), n_betas, {tol, max_iter},
      stats.data(), marginals.mutable_data()};
  run_released(threads, [&](runtime::Context& context) {
    IB_DISPATCH(rate_distortion)(context, job);
  });
  return py::make_tuple(stats_rows(stats), marginals);
}

// Returns (stats, input distribution). The channel is dense, or the `values` of a CSR array.
py::tuple capacity(const Array<double>& values, const std::optional<Array<Index>>& row_start,
                   const std::optional<Array<Index>>& column, Index n_x, Index n_y, double tol,
                   Index max_iter, int threads) {
  Tables<double> channel{values.data(), 1, n_x, n_y};
  if (row_start && column) {
    channel.row_start = row_start->data();
    channel.column = column->data();
  }
  Array<double> input(channel.n_x);
  double* const out = input.mutable_data();
  BlahutArimotoStats stats;
  run_released(threads, [&](runtime::Context& context) {
    stats = IB_DISPATCH(capacity)(context, channel, {tol, max_iter}, out);
  });
  return py::make_tuple(stats_rows({stats}), input);
}

const Binding binding([](py::module_& module) {
  py::list columns;
  for (const char* name : kBlahutArimotoNames) columns.append(name);
  module.attr("blahut_arimoto_columns") = py::tuple(columns);
  module.def("rate_distortion", rate_distortion, "px"_a, "distortion"_a, "betas"_a, "tol"_a,
             "max_iter"_a, "threads"_a);
  module.def("capacity", capacity, "values"_a, "row_start"_a, "column"_a, "n_x"_a, "n_y"_a, "tol"_a,
             "max_iter"_a, "threads"_a);
});

}  // namespace
}  // namespace ib::bind
