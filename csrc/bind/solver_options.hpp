// The solver's settings, from (method, alpha, tolerance, max_iter, max_clusters, seed, threads).
#pragma once

#include "bind/common.hpp"
#include "solver/iteration.hpp"

namespace ib::bind {

inline Method solver_method(const py::tuple& options) { return Method(options[0].cast<int>()); }

inline SolverOptions solver_options(const py::tuple& options) {
  return {options[1].cast<double>(), options[2].cast<double>(), options[3].cast<Index>(),
          options[4].cast<Index>(), options[5].cast<std::uint64_t>()};
}

}  // namespace ib::bind
