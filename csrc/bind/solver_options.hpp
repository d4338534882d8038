// What the CPU's and the GPU's solver bindings share: reading Python's SolverOptions by name.
#pragma once

#include "bind/common.hpp"
#include "solver/options.hpp"

namespace ib::bind {

// Through an int, because only `_native` registers the enum.
inline SolverMethod solver_method(py::handle options) {
  return SolverMethod(int(py::int_(options.attr("method"))));
}

inline SolverOptions solver_options(py::handle options) {
  return {options.attr("alpha").cast<double>(), options.attr("tol").cast<double>(),
          options.attr("max_iter").cast<Index>(), options.attr("max_clusters").cast<Index>(),
          options.attr("seed").cast<std::uint64_t>()};
}

template <std::size_t N>
py::tuple column_names(const char* const (&names)[N]) {
  py::tuple result(N);
  for (std::size_t i = 0; i < N; ++i) result[i] = names[i];
  return result;
}

}  // namespace ib::bind
