// The extension infobottle._native. This file exports what belongs to no topic: the instruction
// sets, the limits on threads and memory, and BadEntries. The files beside it add their topics.
#include "bind/common.hpp"
#include "common/cpu/dispatch.hpp"
#include "common/cpu/limits.hpp"
#include "common/cuda/stream.hpp"

// threadpoolctl finds the pool by these two symbols.
extern "C" __attribute__((visibility("default"))) int infobottle_get_num_threads() {
  return ib::runtime::default_threads();
}
extern "C" __attribute__((visibility("default"))) void infobottle_set_num_threads(int threads) {
  ib::runtime::set_thread_limit(threads);
}

PYBIND11_MODULE(_native, module) {
  using namespace ib;
  namespace py = pybind11;
  module.attr("instruction_set") = isa_name(active_isa());
  py::list supported;
  for (int level = 0; level <= int(best_isa()); ++level) supported.append(isa_name(Isa(level)));
  module.attr("instruction_sets") = py::tuple(supported);
  module.attr("tensor_core_padding") = cuda::kTensorCorePadding;

  module.def("default_threads", runtime::default_threads);
  module.def("memory_limit", runtime::memory_limit);
  py::class_<runtime::CgroupLimits>(module, "CgroupLimits")
      .def_readonly("bytes", &runtime::CgroupLimits::bytes)
      .def_readonly("processors", &runtime::CgroupLimits::processors);
  module.def("cgroup_limits", runtime::cgroup_limits, py::arg("root"));

  static const py::handle bad_entries =
      py::exception<BadEntries>(module, "BadEntries", PyExc_ValueError).release();
  py::register_local_exception_translator([](std::exception_ptr error) {
    try {
      std::rethrow_exception(error);
    } catch (const BadEntries&) {
      py::set_error(bad_entries, "an entry is negative or not finite, or all are zero.");
    }
  });
  for (const auto define : bind::Binding::all()) define(module);
}
