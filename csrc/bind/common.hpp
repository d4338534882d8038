// What every binding file needs. Each registers its own functions:
//
//   static Binding binding([](py::module_& module) { module.def(...); });
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <vector>

#include "runtime/pool.hpp"

namespace ib::bind {

namespace py = pybind11;

template <class T>
using Array = py::array_t<T, py::array::c_style>;

struct Binding {
  using Define = void (*)(py::module_&);
  explicit Binding(Define define) { all().push_back(define); }
  static std::vector<Define>& all() {
    static std::vector<Define> list;
    return list;
  }
};

// Runs body(context) without the GIL. Ctrl-C stops it, and `progress`, unless None, is called now
// and then with the total passed to context.advance. threads = 0 means the default.
template <class Body>
void run_released(int threads, const Body& body, py::handle progress = py::none()) {
  const auto poll = [](void* user, Index done) {
    py::gil_scoped_acquire held;
    if (PyErr_CheckSignals() != 0) return false;
    if (user == Py_None) return true;
    PyObject* result = PyObject_CallFunction(static_cast<PyObject*>(user), "L", (long long)done);
    Py_XDECREF(result);
    return result != nullptr;
  };
  runtime::Context context(threads, poll, progress.ptr());
  try {
    py::gil_scoped_release released;
    body(context);
  } catch (...) {
    if (!PyErr_Occurred()) throw;
  }
  if (PyErr_Occurred()) throw py::error_already_set();
}

}  // namespace ib::bind
