// Binds kl_matrix. Python checks the shapes, and the kernel the entries.
#include "bind/common.hpp"
#include "divergence/cpu/kl_matrix.hpp"

namespace ib::bind {
namespace {

// p and q are (n, k) and (m, k), or either has one batch axis in front.
template <class T>
py::array kl_matrix(const py::array& p, const py::array& q, int threads) {
  const Index n = p.shape(p.ndim() - 2), m = q.shape(q.ndim() - 2), k = p.shape(p.ndim() - 1);
  const Index batch = p.ndim() == 3 ? p.shape(0) : 1;
  Array<T> out = p.ndim() == 3 ? Array<T>({batch, n, m}) : Array<T>({n, m});
  if (out.size() == 0) return out;
  const auto data = [](const py::array& side) { return static_cast<const T*>(side.data()); };
  const DivergenceJob<T> job{data(p), data(q), out.mutable_data(), batch, n, m, k};
  run_released(threads, [&](runtime::Context& context) {
    IB_DISPATCH(kl_matrix<T>)(context, job);
  });
  return out;
}

py::array kl_matrix_of_either_dtype(const py::array& p, const py::array& q, int threads) {
  return is_float32(p) ? kl_matrix<float>(p, q, threads) : kl_matrix<double>(p, q, threads);
}

const Binding binding([](py::module_& module) {
  module.def("kl_matrix", kl_matrix_of_either_dtype, py::arg("p"), py::arg("q"),
             py::arg("threads"));
});

}  // namespace
}  // namespace ib::bind
