#include "cpu/series.hpp"

#include "bind/common.hpp"

namespace ib::bind {

static const Binding binding([](py::module_& module) {
  module.def("information_series", [](const Array<double>& px, const Array<double>& q0,
                                      const Array<double>& q1, const Array<double>& q2) {
    const SeriesJob job{px.data(), q0.data(), q1.data(), q2.data(), px.size(), q0.size()};
    Series series{};
    run_released(1, [&](runtime::Context&) { series = IB_DISPATCH(information_series)(job); });
    return py::make_tuple(series.first, series.second);
  });
});

}  // namespace ib::bind
