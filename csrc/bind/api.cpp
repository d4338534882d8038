// Hands the addresses and defaults of cpu/api.hpp to Python, and lets Ctrl-C reach those calls.
#include "cpu/api.hpp"

#include <pthread.h>

#include "bind/common.hpp"

namespace ib::bind {
namespace {

// Signal handlers run on the main thread alone, so no other thread ever waits for the GIL.
unsigned long main_thread;

// A handler's exception stays pending, as after PyErr_CheckSignals.
bool no_signal(void*, Index) {
  const PyGILState_STATE state = PyGILState_Ensure();
  const bool carry_on = !PyErr_Occurred() && PyErr_CheckSignals() == 0;
  PyGILState_Release(state);
  return carry_on;
}

template <class Options>
void write_defaults(Options* options) noexcept {
  *options = {};
}

const Binding binding([](py::module_& module) {
  main_thread =
      py::module_::import("threading").attr("main_thread")().attr("ident").cast<unsigned long>();
  pthread_atfork(nullptr, nullptr, [] { main_thread = PyThread_get_thread_ident(); });
  api::choose_poll = [] {
    return PyThread_get_thread_ident() == main_thread ? no_signal : nullptr;
  };

  module.attr("max_beta") = kMaxBeta;
  module.attr("max_sweeps") = kMaxSweeps;
  module.attr("onset_tolerance") = OnsetOptions().tolerance;
  module.attr("onset_steps") = OnsetOptions().max_iter;
  module.def("default_tolerance", [](Index n_x, Index n_y) { return default_tolerance(n_x, n_y); });

  module.def("is_encoder", [](const py::array& rows) {
    const Index n = rows.shape(rows.ndim() - 1);
    return api::is_encoder(static_cast<const double*>(rows.data()), rows.size() / n, n);
  });

  const py::dict addresses;
  const auto publish = [&](const char* name, auto* function) {
    addresses[name] = reinterpret_cast<std::uintptr_t>(function);
  };
  publish("kl_matrix", &api::kl_matrix);
  publish("max_clusters", &api::max_clusters);
  publish("solve", &api::solve);
  publish("onset", &api::onset);
  publish("mutual_information", &api::mutual_information);
  publish("describe", &api::describe);
  publish("solve_defaults", &write_defaults<api::SolveOptions>);
  publish("onset_defaults", &write_defaults<api::OnsetOptions>);
  publish("information_defaults", &write_defaults<api::InformationOptions>);
  module.attr("addresses") = addresses;
});

}  // namespace
}  // namespace ib::bind
