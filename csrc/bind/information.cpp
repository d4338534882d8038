#include "cpu/information.hpp"

#include <pybind11/stl.h>

#include <optional>

#include "bind/common.hpp"

namespace ib::bind {
namespace {

// `array` is (n, d), float32 or float64, with adjacent columns: _samples.py sees to it.
mi::Samples samples_of(const py::array& array, bool classes, const Index* order) {
  const Index stride = array.strides(0) / array.itemsize();
  return {array.data(), array.shape(1), stride, array.itemsize() == 4, classes, order};
}

// Returns values, live and status. With `by_column`, each column of layers[0] is a layer.
py::tuple layerwise(const std::vector<py::array>& layers, const std::vector<bool>& classes,
                    const py::array& y, bool y_classes, const Array<Index>& bounds,
                    const std::optional<Array<Index>>& order, bool by_column, int method, Index k,
                    Index bins, Index n_permutations, std::uint64_t seed, int threads) {
  const Index* rows = order ? order->data() : nullptr;
  std::vector<mi::Samples> sides;
  for (std::size_t i = 0; i < layers.size(); ++i) {
    mi::Samples side = samples_of(layers[i], classes[i], rows);
    const Index count = by_column ? std::exchange(side.width, 1) : 1;
    for (Index column = 0; column < count; ++column) {
      side.data = static_cast<const char*>(layers[i].data()) + column * layers[i].strides(1);
      sides.push_back(side);
    }
  }
  const Index n_layers = Index(sides.size()), n_groups = bounds.size() - 1;
  Array<double> values({1 + n_permutations, n_layers, n_groups});
  Array<Index> live({n_layers, n_groups});
  Array<std::int8_t> status({n_layers, n_groups});
  const mi::Problem problem{sides.data(), n_layers, samples_of(y, y_classes, rows), bounds.data(),
                            n_groups};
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
