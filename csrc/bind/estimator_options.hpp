// Reads the EstimatorOptions of information/problem.py, which has checked them, for both modules.
#pragma once

#include "bind/common.hpp"
#include "information/methods.hpp"

namespace ib::bind {

inline mi::EstimatorOptions estimator_options(py::handle options) {
  const py::object bins = options.attr("bins");
  const bool y_is_numbers = py::bool_(false).is(options.attr("classes"));
  return {mi::Method(options.attr("info").attr("code").cast<int>()),
          options.attr("k").cast<Index>(),
          bins.is_none() ? 0 : bins.cast<Index>(),
          options.attr("n_permutations").cast<Index>(),
          options.attr("seed").cast<std::uint64_t>(),
          y_is_numbers};
}

}  // namespace ib::bind
