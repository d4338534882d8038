#include "solver/cpu/series.hpp"

#include "bind/common.hpp"

namespace ib::bind {
namespace {

template <class T>
py::tuple series(const Array<double>& px, const Array<double>& q0, const Array<T>& q1,
                 const Array<T>& q2, int threads) {
  const SeriesJob<T> job{px.data(), q0.data(), q1.data(), q2.data(), px.size(), q0.size()};
  Series found{};
  run_released(threads,
               [&](auto& context) { found = IB_DISPATCH(information_series<T>)(context, job); });
  return py::make_tuple(found.first, found.second);
}

// pybind11 takes the first that needs no conversion, or else converts to float64.
const Binding binding([](py::module_& module) {
  module.def("information_series", series<double>);
  module.def("information_series", series<float>);
});

}  // namespace
}  // namespace ib::bind
