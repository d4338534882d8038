// Bindings of the pricing networks' GPU kernels. Their jobs are made by infobottle._native.
#include "bind/cuda/dlpack.hpp"
#include "bind/pricing_jobs.hpp"
#include "pricing/cuda/network.hpp"

namespace ib::bind {
namespace {

using network::Adam, network::Job;

template <class T>
const T& unwrap(py::handle job) {
  const py::object capsule = py::getattr(job, "capsule", py::none());
  if (!PyCapsule_IsValid(capsule.ptr(), layout_name<T>())) {
    throw py::type_error("The job's layout is not this CUDA extension's; rebuild infobottle.");
  }
  return *capsule.cast<py::capsule>().get_pointer<T>();
}

Index workspace(cuda::Stream stream, py::handle job) {
  return cuda::network_workspace(stream, unwrap<Job>(job));
}

void run_pass(cuda::Stream stream, py::handle job) {
  check_workspace(unwrap<Job>(job), workspace(stream, job));
  cuda::run_network(stream, unwrap<Job>(job));
}

void run_step(cuda::Stream stream, py::handle job) { cuda::run_adam(stream, unwrap<Adam>(job)); }

Binding binding([](py::module_& module) {
  module.def("network_workspace", workspace, py::arg("stream"), py::arg("job"));
  module.def("run_network", run_pass, py::arg("stream"), py::arg("job"));
  module.def("run_adam", run_step, py::arg("stream"), py::arg("job"));
});

}  // namespace
}  // namespace ib::bind
