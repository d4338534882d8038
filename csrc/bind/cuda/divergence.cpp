#include "divergence/cuda/kl_matrix.hpp"

#include "bind/cuda/dlpack.hpp"

namespace ib::bind {
namespace {

// p, q and `out` are stacks of one length. `multiply`, unless None,
// leaves the product of the prepared rows in `out`.
template <class T>
bool kl_matrix(cuda::Stream stream, Tensor<T> p, Tensor<T> q, Tensor<T> out, Tensor<T> scratch,
               py::handle multiply) {
  const cuda::DivergenceJob<T> job{p.data,       q.data,       out.data,   out.shape[0],
                                   out.shape[1], out.shape[2], p.shape[2], scratch.data};
  cuda::prepare_divergences(stream, job);
  const bool multiplied = !multiply.is_none();
  if (multiplied) multiply();
  const py::gil_scoped_release released;
  return cuda::finish_divergences(stream, job, multiplied);
}

const Binding binding([](py::module_& module) {
  module.def("kl_matrix", kl_matrix<double>);
  module.def("kl_matrix", kl_matrix<float>);
  module.def("are_distributions",
             [](cuda::Stream stream, Tensor<double> rows, Tensor<double> flag) {
               const py::gil_scoped_release released;
               const Index k = rows.shape[rows.ndim - 1];
               return cuda::are_distributions(stream, rows.data, rows.size() / k, k, flag.data);
             });
});

}  // namespace
}  // namespace ib::bind
