#include "information/cpu/estimate.hpp"

#include <pybind11/stl.h>

#include <optional>

#include "bind/common.hpp"

namespace ib::bind {
namespace {

// `array` is (n, d), float32 or float64, and contiguous: _samples.py sees to it.
mi::Samples samples_of(const py::array& array, bool classes, const Index* order) {
  return {array.data(), array.shape(1), array.shape(1), array.itemsize() == 4, classes, order};
}

// The entries, and a SparsePattern's starts and rows.
using Sparse = std::tuple<py::array, Array<Index>, Array<Index>>;

// Returns values, live and status. With `by_column`, each column of layers[0] is a layer, or each
// column of `sparse` in its place.
py::tuple layerwise(const std::vector<py::array>& layers, const std::vector<bool>& classes,
                    const py::array& y, bool y_classes, const Array<Index>& bounds,
                    const std::optional<Array<Index>>& order, bool by_column,
                    const std::optional<Sparse>& sparse, int method, Index k, Index bins,
                    Index n_permutations, std::uint64_t seed, int threads) {
  const Index* rows = order ? order->data() : nullptr;
  mi::Samples matrix = samples_of(layers[0], classes[0], rows);
  mi::SparsePattern pattern{};
  std::vector<mi::Samples> sides;
  if (sparse) {
    const auto& [entries, starts, entry_rows] = *sparse;
    matrix = samples_of(entries, false, nullptr);
    pattern = {starts.data(), entry_rows.data()};
    sides.assign(starts.size() - 1, matrix);
  } else {
    for (Index i = 0; i < (by_column ? matrix.width : Index(layers.size())); ++i) {
      sides.push_back(by_column ? matrix.column(i) : samples_of(layers[i], classes[i], rows));
    }
  }
  const Index n_layers = Index(sides.size()), n_groups = bounds.size() - 1;
  Array<double> values({1 + n_permutations, n_layers, n_groups});
  Array<Index> live({n_layers, n_groups});
  Array<std::int8_t> status({n_layers, n_groups});
  const mi::Problem problem{sides.data(),
                            n_layers,
                            samples_of(y, y_classes, rows),
                            bounds.data(),
                            n_groups,
                            by_column ? &matrix : nullptr,
                            sparse ? &pattern : nullptr};
  const mi::Options options{mi::Method(method), k, bins, n_permutations, seed};
  const mi::Results results{values.mutable_data(), live.mutable_data(),
                            reinterpret_cast<mi::Status*>(status.mutable_data())};
  run_released(threads, [&](runtime::Context& context) {
    mi::layerwise_information(context, problem, options, results);
  });
  return py::make_tuple(values, live, status);
}

Binding binding([](py::module_& module) { module.def("layerwise_information", layerwise); });

}  // namespace
}  // namespace ib::bind
