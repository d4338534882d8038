// The extension infobottle._cuda: how it was built, and a device's limits. The files beside this
// one add their topics.
#include "bind/cuda/dlpack.hpp"

PYBIND11_MODULE(_cuda, module) {
  using namespace ib;
  namespace py = pybind11;
  module.attr("toolkit") = cuda::toolkit_version();
  py::list names;
  for (const int level : cuda::architectures()) names.append("sm_" + std::to_string(level / 10));
  module.attr("architectures") = py::tuple(names);
  const auto multiprocessors = [](cuda::Stream on) { return cuda::limits(on).multiprocessors; };
  const auto memory_bytes = [](cuda::Stream on) { return cuda::limits(on).memory_bytes; };
  module.def("multiprocessors", multiprocessors, py::arg("stream"));
  module.def("memory_bytes", memory_bytes, py::arg("stream"));
  for (const auto define : bind::Binding::all()) define(module);
}
