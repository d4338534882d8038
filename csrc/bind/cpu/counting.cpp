// Binds the loops of joint_table, the coding of labels, and the kernel sums. Arrays are contiguous.
// Those of numbers are not empty, and hold float32, float64, int32 or int64.
#include "bind/common.hpp"
#include "counting/cpu/joint_table.hpp"
#include "counting/cpu/kernel_sums.hpp"
#include "counting/cpu/label_codes.hpp"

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

// An Extent of any dtype.
struct ColumnExtent {
  py::object low, high;
  bool finite, whole;
};

ColumnExtent column_extent(const py::array& values, int threads) {
  return with_numbers(values, [&, n = values.size()](auto data) {
    using T = Element<decltype(data)>;
    Extent<T> found{};
    run_released(threads, [&](auto& context) { found = IB_DISPATCH(extent<T>)(context, data, n); });
    return ColumnExtent{py::cast(found.low), py::cast(found.high), found.finite, found.whole};
  });
}

py::array quantile_cuts(const py::array& ordered, Index bins) {
  return with_numbers(ordered, [&](auto data) -> py::array {
    Array<Element<decltype(data)>> cuts(bins - 1);
    ib::quantile_cuts(data, ordered.size(), bins, cuts.mutable_data());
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

// a == b in Python, with a faster route for strings.
IB_INLINE bool equal(PyObject* a, PyObject* b) {
  if (a == b) return true;
  if (!PyUnicode_CheckExact(a) || !PyUnicode_CheckExact(b))
    return py::handle(a).equal(py::handle(b));
  // Python stores equal strings in the same width.
  const auto length = PyUnicode_GET_LENGTH(a);
  return length == PyUnicode_GET_LENGTH(b) && PyUnicode_KIND(a) == PyUnicode_KIND(b) &&
         std::memcmp(PyUnicode_DATA(a), PyUnicode_DATA(b), length * PyUnicode_KIND(a)) == 0;
}

// label_codes for Python objects, which only Python can hash and compare.
std::vector<Index> object_codes(PyObject* const* labels, Index n, Index* codes) {
  constexpr Index kPrefetchRows = 16;
  const auto at = [&](Index row) {
    return py::reinterpret_borrow<py::object>(labels[row] ? labels[row] : Py_None);
  };
  HashCodes table;
  for (Index row = 0; row < n; ++row) {
    __builtin_prefetch(labels[lesser(row + kPrefetchRows, n - 1)]);
    const py::object label = at(row);
    const auto same = [&](Index earlier) { return equal(label.ptr(), at(earlier).ptr()); };
    codes[row] = table.code(py::hash(label), row, same);
  }
  return table.first_rows();
}

// Each label's code, and the first row of each code. The column may be empty, and of any dtype.
py::tuple label_codes(const py::array& labels) {
  const Index n = labels.size(), size = labels.itemsize();
  const void* const data = labels.data();
  Array<Index> codes(n);
  Index* const out = codes.mutable_data();
  std::vector<Index> first_rows;
  if (labels.dtype().kind() == 'O') {
    first_rows = object_codes(static_cast<PyObject* const*>(data), n, out);
  } else {
    run_released(/*threads=*/1, [&](runtime::Context& context) {
      first_rows = ib::label_codes(context, static_cast<const char*>(data), n, size, out);
    });
  }
  return py::make_tuple(codes, Array<Index>(first_rows.size(), first_rows.data()));
}

// The four sums of KernelSum by their names, each with an entry for every row of the points.
template <class T>
py::dict kernel_sums(const py::array& points, const Array<Index>& classes, double sigma,
                     int threads) {
  const Index n = points.shape(0), d = points.shape(1);
  Array<double> sums({Index(kKernelSums), n});
  const KernelSumsJob<T> job{
      static_cast<const T*>(points.data()), classes.data(), sums.mutable_data(), n, d, sigma};
  run_released(threads, [&](auto& context) { IB_DISPATCH(kernel_sums<T>)(context, job); });
  const auto named = [&](const char* name, int sum) { return py::arg(name) = sums[py::int_(sum)]; };
  return py::dict(named("wide", kWide), named("narrow", kNarrow),
                  named("wide_in_class", kWideInClass), named("narrow_in_class", kNarrowInClass));
}

py::dict kernel_sums_of_either_dtype(const py::array& points, const Array<Index>& classes,
                                     double sigma, int threads) {
  const auto run = is_float32(points) ? kernel_sums<float> : kernel_sums<double>;
  return run(points, classes, sigma, threads);
}

const Binding binding([](py::module_& module) {
  py::class_<ColumnExtent>(module, "ColumnExtent")
      .def_readonly("low", &ColumnExtent::low)
      .def_readonly("high", &ColumnExtent::high)
      .def_readonly("finite", &ColumnExtent::finite)
      .def_readonly("whole", &ColumnExtent::whole);
  module.def("column_extent", column_extent, py::arg("values"), py::arg("threads"));
  module.def("quantile_cuts", quantile_cuts, py::arg("ordered"), py::arg("bins"));
  module.def("bin_codes", bin_codes, py::arg("values"), py::arg("cuts"), py::arg("threads"));
  module.def("count_pairs", count_pairs, py::arg("x"), py::arg("x_low"), py::arg("y"),
             py::arg("y_low"), py::arg("table"), py::arg("threads"));
  module.def("label_codes", label_codes, py::arg("labels"));
  module.def("kernel_sums", kernel_sums_of_either_dtype, py::arg("points"), py::arg("classes"),
             py::arg("sigma"), py::arg("threads"));
});

}  // namespace
}  // namespace ib::bind
