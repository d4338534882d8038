#include "bind/cuda/dlpack.hpp"

PYBIND11_MODULE(_cuda, module) {
  using namespace ib;
  module.attr("toolkit") = cuda::toolkit_version();
  pybind11::list names;
  for (const int level : cuda::architectures()) names.append("sm_" + std::to_string(level / 10));
  module.attr("architectures") = pybind11::tuple(names);
  module.def("multiprocessors",
             [](cuda::Stream stream) { return cuda::limits(stream).multiprocessors; });
  module.def("memory_bytes", [](cuda::Stream stream) { return cuda::limits(stream).memory_bytes; });
  for (const auto define : bind::Binding::all()) define(module);
}
