// Binds mutual information from samples, with its table of methods, its statuses and its limits.
#include <pybind11/stl.h>

#include <optional>

#include "bind/estimator_options.hpp"
#include "information/auto.hpp"
#include "information/cpu/estimate.hpp"

namespace ib::bind {
namespace {

using namespace pybind11::literals;
using Indices = std::optional<Array<Index>>;

// A Side of information/samples.py. Its values are (n, d), contiguous, and float32 or float64.
mi::Samples samples_of(py::handle side, const Indices& order) {
  const py::array values = side.attr("values");
  const bool classes = side.attr("n_classes").cast<Index>() > 0;
  return {values.data(),      values.shape(1), values.shape(1),
          is_float32(values), classes,         order ? order->data() : nullptr};
}

// Returns the arrays of mi::Results by name. With `by_column`, each column of layers[0] is a layer.
// If that matrix is sparse, its values are the entries of the pattern `starts` and `rows`.
py::dict layerwise_information(const py::list& layers, py::handle y, py::handle given,
                               const Array<Index>& bounds, const Indices& order, bool by_column,
                               const Indices& starts, const Indices& rows, const Indices& shifts,
                               py::handle options, int threads) {
  const mi::Samples matrix = samples_of(layers[0], order);
  mi::SparsePattern pattern{};
  std::vector<mi::Samples> sides;
  if (starts) {
    pattern = {starts->data(), rows.value().data()};
    sides.assign(starts->size() - 1, matrix);
  } else if (by_column) {
    for (Index c = 0; c < matrix.width; ++c) sides.push_back(matrix.column(c));
  } else {
    for (const py::handle layer : layers) sides.push_back(samples_of(layer, order));
  }
  const Index n_layers = Index(sides.size()), n_groups = bounds.size() - 1;
  mi::Problem problem{sides.data(), n_layers, samples_of(y, order), bounds.data(), n_groups};
  if (by_column) problem.matrix = &matrix;
  if (starts) problem.sparse = &pattern;
  const mi::Samples z = given.is_none() ? mi::Samples() : samples_of(given, order);
  if (!given.is_none()) problem.given = &z;
  if (shifts) problem.shifts = shifts->data();
  const mi::EstimatorOptions settings = estimator_options(options);
  Array<double> values({1 + settings.n_permutations, n_layers, n_groups});
  Array<Index> live({n_layers, n_groups});
  Array<std::int8_t> status({n_layers, n_groups}), chosen({n_layers, n_groups});
  const mi::Results results{values.mutable_data(), live.mutable_data(),
                            reinterpret_cast<mi::Status*>(status.mutable_data()),
                            chosen.mutable_data()};
  run_released(threads, [&](runtime::Context& context) {
    mi::layerwise_information(context, problem, settings, results);
  });
  return py::dict("values"_a = values, "live"_a = live, "status"_a = status, "chosen"_a = chosen);
}

// x and y are lists of Sides of one column each. An empty y stands for x.
Array<double> information_matrix(const py::list& x, const py::list& y, py::handle options,
                                 int threads) {
  std::vector<mi::Samples> x_columns, y_columns;
  for (const py::handle side : x) x_columns.push_back(samples_of(side, {}));
  for (const py::handle side : y) y_columns.push_back(samples_of(side, {}));
  const Index n = x[0].attr("n_rows").cast<Index>();
  const mi::EstimatorOptions settings = estimator_options(options);
  Array<double> values({Index(x.size()), Index(y.empty() ? x.size() : y.size())});
  double* out = values.mutable_data();
  run_released(threads, [&](runtime::Context& context) {
    mi::information_matrix(context, x_columns, y_columns, n, settings, out);
  });
  return values;
}

const Binding binding([](py::module_& module) {
  using mi::MethodInfo;
  py::class_<MethodInfo>(module, "EstimatorMethod")
      .def_property_readonly("code", [](const MethodInfo& row) { return int(row.method); })
      .def(
          "fewest_rows",
          [](const MethodInfo& row, Index k) { return mi::fewest_rows(row.method, k); },
          py::arg("k"))
      .def_property_readonly("takes_given",
                             [](const MethodInfo& row) { return mi::takes_given(row.method); })
      .def_readonly("uses_k", &MethodInfo::uses_k)
      .def_readonly("uses_bins", &MethodInfo::uses_bins)
      .def_readonly("needs_order", &MethodInfo::needs_order)
      .def_readonly("on_gpu", &MethodInfo::on_gpu);
  py::dict methods;
  for (const MethodInfo& row : mi::kMethods) methods[row.name] = row;
  module.attr("ESTIMATOR_METHODS") = methods;
  py::enum_<mi::Status>(module, "EstimatorStatus")
      .value("saturated", mi::Status::saturated)
      .value("duplicates", mi::Status::duplicates)
      .value("x_not_finite", mi::Status::x_not_finite)
      .value("y_not_finite", mi::Status::y_not_finite)
      .value("too_few_rows", mi::Status::too_few_rows);
  py::list candidates;
  for (const char* name : mi::automatic::kCandidateNames) candidates.append(name);
  module.attr("ESTIMATOR_CANDIDATES") = candidates;
  module.attr("ESTIMATOR_DEFAULT_K") = mi::EstimatorOptions().k;
  module.attr("ESTIMATOR_MAX_K") = mi::kMaxNeighbours;
  module.attr("ESTIMATOR_MIN_BINS") = mi::kMinBins;
  module.attr("ESTIMATOR_MAX_BINS") = mi::kMaxBins;
  module.attr("ESTIMATOR_MAX_PERMUTATIONS") = mi::kMaxPermutations;
  module.def("layerwise_information", layerwise_information, py::arg("layers"), py::arg("y"),
             py::arg("given"), py::arg("bounds"), py::arg("order"), py::arg("by_column"),
             py::arg("starts"), py::arg("rows"), py::arg("shifts"), py::arg("options"),
             py::arg("threads"));
  module.def("information_matrix", information_matrix, py::arg("x"), py::arg("y"),
             py::arg("options"), py::arg("threads"));
});

}  // namespace
}  // namespace ib::bind
