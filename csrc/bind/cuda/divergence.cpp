// Binds the GPU's kl_matrix, and its check of rows.
#include "divergence/cuda/kl_matrix.hpp"

#include "bind/cuda/dlpack.hpp"

namespace ib::bind {
namespace {

// Fills `out`; false if a row is no distribution. p, q and `out` are stacks of one length.
// `multiply`, unless None, must leave the product of the prepared rows in `out`.
template <class T>
bool kl_matrix(cuda::Stream stream, Tensor<T> p, Tensor<T> q, Tensor<T> out, Tensor<T> scratch,
               py::handle multiply) {
  const Index batch = out.shape[0], n = out.shape[1], m = out.shape[2], k = p.shape[2];
  const cuda::DivergenceJob<T> job{p.data, q.data, out.data, batch, n, m, k, scratch.data};
  cuda::prepare_divergences(stream, job);
  const bool multiplied = !multiply.is_none();
  if (multiplied) multiply();
  const py::gil_scoped_release released;
  return cuda::finish_divergences(stream, job, multiplied);
}

bool are_distributions(cuda::Stream stream, Tensor<double> rows, Tensor<double> flag) {
  const py::gil_scoped_release released;
  const Index k = rows.shape[rows.ndim - 1];
  return cuda::are_distributions(stream, rows.data, rows.size() / k, k, flag.data);
}

const Binding binding([](py::module_& module) {
  const auto define = [&](auto function) {
    module.def("kl_matrix", function, py::arg("stream"), py::arg("p"), py::arg("q"), py::arg("out"),
               py::arg("scratch"), py::arg("multiply"));
  };
  define(kl_matrix<double>);
  define(kl_matrix<float>);
  module.def("are_distributions", are_distributions, py::arg("stream"), py::arg("rows"),
             py::arg("flag"));
});

}  // namespace
}  // namespace ib::bind
