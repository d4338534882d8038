// Hands the addresses and defaults of capi/capi.hpp to Python, and lets Ctrl-C reach those calls.
#include "capi/capi.hpp"

#include <pthread.h>

#include "bind/common.hpp"

namespace ib::bind {
namespace {

// Signal handlers run on the main thread alone, so no other thread ever waits for the GIL.
unsigned long main_thread;

// Returns whether to carry on. A handler's exception stays pending, as after PyErr_CheckSignals.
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
