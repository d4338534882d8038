// The pricing networks. Jobs are made by infobottle._native, and arrive by address.
#include "pricing/cuda/network.hpp"

#include "bind/cuda/dlpack.hpp"

namespace ib::bind {
namespace {

template <class Result, class Job>
auto by_address(Result (*function)(cuda::Stream, const Job&)) {
  return [function](cuda::Stream stream, std::uintptr_t address) {
    return function(stream, *reinterpret_cast<const Job*>(address));
  };
}

Binding binding([](py::module_& module) {
  module.def("network_workspace", by_address(cuda::network_workspace));
  module.def("run_network", by_address(cuda::run_network));
  module.def("run_adam", by_address(cuda::run_adam));
});

}  // namespace
}  // namespace ib::bind
