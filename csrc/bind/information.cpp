#include "cpu/information.hpp"

#include <pybind11/stl.h>

#include <optional>

#include "bind/common.hpp"

namespace ib::bind {
namespace {

// `array` is (n, d), float32 or float64, and contiguous: _samples.py sees to it.
mi::Samples samples_of(const py::array& array, bool classes, const Index* order) {
  return {array.data(), array.shape(1), array.shape(1), array.itemsize() == 4, classes, order};
}

// Returns values, live and status. With `by_column`, each column of layers[0] is a layer.
py::tuple layerwise(const std::vector<py::array>& layers, const std::vector<bool>& classes,
                    const py::array& y, bool y_classes, const Array<Index>& bounds,
                    const std::optional<Array<Index>>& order, bool by_column, int method, Index k,
                    Index bins, Index n_permutations, std::uint64_t seed, int threads) {
  const Index* rows = order ? order->data() : nullptr;
  std::vector<mi::Samples> sides;
  for (std::size_t i = 0; i < layers.size(); ++i) {
    const mi::Samples side = samples_of(layers[i], classes[i], rows);
    for (Index c = 0; c < (by_column ? side.width : 1); ++c) {
      sides.push_back(by_column ? side.column(c) : side);
    }
  }
  const Index n_layers = Index(sides.size()), n_groups = bounds.size() - 1;
  Array<double> values({1 + n_permutations, n_layers, n_groups});
  Array<Index> live({n_layers, n_groups});
  Array<std::int8_t> status({n_layers, n_groups});
  const mi::Samples first = samples_of(layers[0], classes[0], rows);
  const mi::Problem problem{sides.data(),  n_layers, samples_of(y, y_classes, rows),
                            bounds.data(), n_groups, by_column ? &first : nullptr};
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
