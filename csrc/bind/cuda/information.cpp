// Binds mutual information from samples on a GPU. The caller allocates the results and workspace.
#include <pybind11/stl.h>

#include <variant>

#include "bind/cuda/dlpack.hpp"
#include "bind/estimator_options.hpp"
#include "information/cuda/estimate.hpp"
#include "information/linear.hpp"

namespace ib::bind {
namespace {

using FloatTensor = std::variant<Tensor<float>, Tensor<double>>;

mi::Samples samples_of(const FloatTensor& array, bool classes, const Index* order) {
  const auto convert = [&](const auto& x) {
    return mi::Samples{x.data, x.shape[1], x.shape[1], sizeof(*x.data) == 4, classes, order};
  };
  return std::visit(convert, array);
}

// Returns the bytes of workspace needed; with None for it, that is all. `bounds` is a list, since
// every array here is taken for the device's.
Index layerwise_information(cuda::Stream stream, Tensor<std::uint8_t> workspace,
                            Tensor<double> values, Tensor<Index> live, Tensor<std::int8_t> status,
                            const std::vector<FloatTensor>& layers, const FloatTensor& y,
                            bool y_classes, const std::vector<Index>& bounds, Tensor<Index> order,
                            Tensor<Index> y_order, bool by_column, py::handle options) {
  std::vector<mi::Samples> sides;
  for (const FloatTensor& layer : layers) {
    const mi::Samples side = samples_of(layer, /*classes=*/false, order.data);
    for (Index c = 0; c < (by_column ? side.width : 1); ++c) {
      sides.push_back(by_column ? side.column(c) : side);
    }
  }
  const mi::Problem problem{sides.data(), Index(sides.size()), samples_of(y, y_classes, order.data),
                            bounds.data(), Index(bounds.size()) - 1};
  const mi::EstimatorOptions settings = estimator_options(options);
  const mi::Results results{values.data, live.data, reinterpret_cast<mi::Status*>(status.data)};
  py::gil_scoped_release released;
  return cuda::layerwise_information(stream, workspace.data, problem, y_order.data, settings,
                                     results);
}

const Binding binding([](py::module_& module) {
  module.def("layerwise_information", layerwise_information, py::arg("stream"),
             py::arg("workspace"), py::arg("values"), py::arg("live"), py::arg("status"),
             py::arg("layers"), py::arg("y"), py::arg("y_classes"), py::arg("bounds"),
             py::arg("order"), py::arg("y_order"), py::arg("by_column"), py::arg("options"));
  module.def("too_wide", mi::too_wide, py::arg("live"), py::arg("n"));
});

}  // namespace
}  // namespace ib::bind
