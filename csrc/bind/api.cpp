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

template <class... Functions>
py::dict addresses(std::pair<const char*, Functions>... entries) {
  py::dict table;
  ((table[entries.first] = reinterpret_cast<std::uintptr_t>(entries.second)), ...);
  return table;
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

  using std::pair;
  module.attr("addresses") = addresses(
      pair{"kl_matrix", api::kl_matrix}, pair{"max_clusters", api::max_clusters},
      pair{"solve", api::solve}, pair{"onset", api::onset},
      pair{"mutual_information", api::mutual_information}, pair{"describe", api::describe},
      pair{"solve_defaults", write_defaults<api::SolveOptions>},
      pair{"onset_defaults", write_defaults<api::OnsetOptions>},
      pair{"information_defaults", write_defaults<api::InformationOptions>});
});

}  // namespace
}  // namespace ib::bind
