#include "information/cuda/estimate.hpp"

#include <pybind11/stl.h>

#include <variant>

#include "bind/cuda/dlpack.hpp"
#include "information/linear.hpp"

namespace ib::bind {
namespace {

using Floats = std::variant<Tensor<float>, Tensor<double>>;

mi::Samples samples_of(const Floats& array, bool classes, const Index* order) {
  const auto convert = [&](const auto& x) {
    return mi::Samples{x.data, x.shape[1], x.shape[1], sizeof(*x.data) == 4, classes, order};
  };
  return std::visit(convert, array);
}

// Returns the bytes of workspace needed; with None for it, that is all. `bounds` is a list, since
// every array here is taken for the device's.
Index layerwise(cuda::Stream stream, Tensor<std::uint8_t> workspace, Tensor<double> values,
                Tensor<Index> live, Tensor<std::int8_t> status, const std::vector<Floats>& layers,
                const Floats& y, bool y_classes, const std::vector<Index>& bounds,
                Tensor<Index> order, Tensor<Index> y_order, bool by_column, int method, Index k,
                Index bins, Index n_permutations, std::uint64_t seed) {
  std::vector<mi::Samples> sides;
  for (const Floats& layer : layers) {
    const mi::Samples side = samples_of(layer, false, order.data);
    for (Index c = 0; c < (by_column ? side.width : 1); ++c) {
      sides.push_back(by_column ? side.column(c) : side);
    }
  }
  const mi::Problem problem{sides.data(), Index(sides.size()), samples_of(y, y_classes, order.data),
                            bounds.data(), Index(bounds.size()) - 1};
  py::gil_scoped_release released;
  return cuda::layerwise_information(
      stream, workspace.data, problem, y_order.data,
      {mi::Method(method), k, bins, n_permutations, seed},
      {values.data, live.data, reinterpret_cast<mi::Status*>(status.data)});
}

Binding binding([](py::module_& module) {
  module.def("layerwise_information", layerwise);
  module.def("too_wide", mi::too_wide);
});

}  // namespace
}  // namespace ib::bind
