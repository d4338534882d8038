// Binds the steps of "auto" on a GPU. Stacks have three axes, and results come last.
#include "information/cuda/auto_steps.hpp"

#include "bind/cuda/dlpack.hpp"

namespace ib::bind {
namespace {

namespace steps = cuda::automatic;
using cuda::Stream;
using Doubles = Tensor<double>;
using Indices = Tensor<Index>;

template <class T>
steps::Shape shape_of(const Tensor<T>& stack) {
  if (stack.ndim != 3) throw py::value_error("A stack of samples needs three axes.");
  return {stack.shape[0], stack.shape[1], stack.shape[2]};
}

const Binding binding([](py::module_& module) {
  module.def("find_runs", [](Stream on, Doubles keys, Doubles sorted, Indices first, Indices last) {
    steps::find_runs(on, shape_of(keys), keys.data, sorted.data, first.data, last.data);
  });
  module.def("hash_ranks", [](Stream on, Indices ranks, Indices widths, Doubles out) {
    steps::hash_ranks(on, shape_of(ranks), ranks.data, widths.data, out.data);
  });
  module.def("hash_pairs", [](Stream on, Indices x, Indices y, Indices out) {
    steps::hash_pairs(on, out.size(), x.data, y.data, out.data);
  });
  module.def("find_copies", [](Stream on, Indices repeats, Indices sharing, Indices n_distinct,
                               Indices n, Indices out) {
    steps::find_copies(on, shape_of(out), repeats.data, sharing.data, n_distinct.data, n.data,
                       out.data);
  });
  module.def("draw_units", [](Stream on, Indices seeds, Doubles out) {
    steps::draw_units(on, shape_of(out), seeds.data, out.data);
  });
  module.def("normal_scores", [](Stream on, Indices ranks, Indices given, Doubles out) {
    steps::normal_scores(on, shape_of(out), ranks.data, given.data, out.data);
  });
  module.def("untied_scores", [](Stream on, Indices seeds, Indices n, Indices given, Doubles out) {
    steps::untied_scores(on, shape_of(out), seeds.data, n.data, given.data, out.data);
  });
  module.def("radial_weights", [](Stream on, Doubles scores, Doubles out) {
    steps::radial_weights(on, shape_of(out), scores.data, out.data);
  });
  module.def("log_sides", [](Stream on, Doubles points, Indices n, Doubles out) {
    steps::log_sides(on, shape_of(points), points.data, n.data, shape_of(out).length, out.data);
  });
  module.def("class_terms",
             [](Stream on, Doubles points, Indices codes, Indices n, bool euclidean, Doubles out) {
               steps::class_terms(on, shape_of(points), points.data, codes.data, n.data, euclidean,
                                  shape_of(out).length, out.data);
             });
});

}  // namespace
}  // namespace ib::bind
