// Columns are contiguous and not empty, and hold float32, float64, int32 or int64.
#include "counting/cpu/joint_table.hpp"

#include <algorithm>

#include "bind/common.hpp"

namespace ib::bind {
namespace {

// Returns body(pointer to the elements).
template <class Body>
auto with_integers(const py::array& values, const Body& body) {
  return values.itemsize() == 4 ? body(static_cast<const std::int32_t*>(values.data()))
                                : body(static_cast<const Index*>(values.data()));
}

template <class Body>
auto with_numbers(const py::array& values, const Body& body) {
  if (values.dtype().kind() != 'f') return with_integers(values, body);
  return values.itemsize() == 4 ? body(static_cast<const float*>(values.data()))
                                : body(static_cast<const double*>(values.data()));
}

template <class Pointer>
using Element = std::remove_const_t<std::remove_pointer_t<Pointer>>;

py::tuple extent(const py::array& values, int threads) {
  return with_numbers(values, [&, n = values.size()](auto data) -> py::tuple {
    using T = Element<decltype(data)>;
    Extent<T> found{};
    run_released(threads, [&](auto& context) { found = IB_DISPATCH(extent<T>)(context, data, n); });
    return py::make_tuple(found.low, found.high, found.finite, found.whole);
  });
}

// Where bins after the first begin. A cut inside a run of ties moves to its nearer end.
py::array quantile_cuts(const py::array& ordered, Index bins) {
  return with_numbers(ordered, [&, n = ordered.size()](auto data) -> py::array {
    Array<Element<decltype(data)>> cuts(bins - 1);
    for (Index i = 1; i < bins; ++i) {
      const auto wanted = data + i * n / bins;
      const auto [first, after] = std::equal_range(data, data + n, *wanted);
      const bool later = after < data + n && (first == data || after - wanted < wanted - first);
      cuts.mutable_data()[i - 1] = later ? *after : *first;
    }
    return cuts;
  });
}

// The cuts have the values' dtype.
py::array bin_codes(const py::array& values, const py::array& cuts, int threads) {
  Array<std::int32_t> codes(values.size());
  with_numbers(values, [&, out = codes.mutable_data(), n_cuts = cuts.size()](auto data) {
    using T = Element<decltype(data)>;
    run_released(threads, [&, n = values.size(), at = cuts.data()](auto& context) {
      IB_DISPATCH(bin_codes<T>)(context, data, n, static_cast<const T*>(at), n_cuts, out);
    });
  });
  return codes;
}

void count_pairs(const py::array& x, Index x_low, const py::array& y, Index y_low,
                 Array<Index> table, int threads) {
  const Index n = x.size(), n_x = table.shape(0), n_y = table.shape(1);
  Index* const cells = table.mutable_data();
  with_integers(x, [&](auto rows) {
    with_integers(y, [&](auto columns) {
      run_released(threads, [&](auto& context) {
        IB_DISPATCH(count_pairs<Element<decltype(rows)>, Element<decltype(columns)>>)
        (context, {rows, x_low, n_x}, {columns, y_low, n_y}, n, cells);
      });
    });
  });
}

const Binding binding([](py::module_& module) {
  module.def("extent", extent);
  module.def("quantile_cuts", quantile_cuts);
  module.def("bin_codes", bin_codes);
  module.def("count_pairs", count_pairs);
});

}  // namespace
}  // namespace ib::bind
