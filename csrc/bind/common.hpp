// What every binding file needs. Each registers its own functions:
//
//   static Binding binding([](py::module_& module) { module.def(...); });
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <unistd.h>

#include <vector>

#include "common/cpu/thread_pool.hpp"

namespace ib::bind {

namespace py = pybind11;

template <class T>
using Array = py::array_t<T, py::array::c_style>;

inline bool is_float32(const py::array& values) { return values.itemsize() == 4; }

struct Binding {
  using Define = void (*)(py::module_&);
  explicit Binding(Define define) { all().push_back(define); }
  static std::vector<Define>& all() {
    static std::vector<Define> list;
    return list;
  }
};

// Takes the GIL back. Once Python has begun to exit, it ends any other thread that asks for the GIL
// by unwinding its stack, which aborts the process in C++ code. Such a thread sleeps here instead.
inline void take_gil(PyThreadState* thread) {
  struct Sleeper {
    bool unwinding = true;
    ~Sleeper() {
      while (unwinding) pause();
    }
  } sleeper;
  PyEval_RestoreThread(thread);
  sleeper.unwinding = false;
}

// Runs body(context) without the GIL. Ctrl-C stops it, and `progress`, unless None, is called now
// and then with the total passed to context.advance. threads = 0 means the default.
template <class Body>
void run_released(int threads, const Body& body, py::handle progress = py::none()) {
  struct Released {
    PyObject* progress;
    PyThreadState* thread = PyEval_SaveThread();
    ~Released() { take_gil(thread); }
  };
  const auto poll = [](void* user, Index done) {
    const Released& call = *static_cast<Released*>(user);
    take_gil(call.thread);
    if (PyErr_CheckSignals() == 0 && call.progress != Py_None) {
      Py_XDECREF(PyObject_CallFunction(call.progress, "L", (long long)done));
    }
    const bool carry_on = !PyErr_Occurred();
    PyEval_SaveThread();
    return carry_on;
  };
  try {
    Released released{progress.ptr()};
    runtime::Context context(threads, poll, &released);
    body(context);
  } catch (...) {
    if (!PyErr_Occurred()) throw;
  }
  if (PyErr_Occurred()) throw py::error_already_set();
}

}  // namespace ib::bind
