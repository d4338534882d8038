// Reads a CpuJoint (infobottle/solver/cpu.py) as Tables, in the precision that it holds.
#pragma once

#include "bind/common.hpp"
#include "solver/cpu/solver.hpp"

namespace ib::bind {

inline bool holds_float32(py::handle table) {
  return is_float32(table.attr("values").cast<py::array>());
}

// The data of a C-contiguous array that its owner keeps alive, or null for None.
template <class T>
const T* data_of(const py::object& array) {
  return array.is_none() ? nullptr : static_cast<const T*>(array.cast<py::array>().data());
}

template <class T>
Tables<T> view_tables(py::handle table) {
  const py::tuple shape = table.attr("shape");
  const auto axis = [&](std::size_t from_end) {
    return shape[shape.size() - from_end].cast<Index>();
  };
  return {data_of<T>(table.attr("values")),
          shape.size() == 3 ? axis(3) : 1,
          axis(2),
          axis(1),
          data_of<Index>(table.attr("row_start")),
          data_of<Index>(table.attr("column"))};
}

// A function that calls one of the two, by the precision of its first argument.
template <class Result, class... Rest>
auto by_precision(Result (*narrow)(py::handle, Rest...), Result (*wide)(py::handle, Rest...)) {
  return [=](py::handle table, Rest... rest) {
    return (holds_float32(table) ? narrow : wide)(table, rest...);
  };
}

}  // namespace ib::bind
