// The solver and the onset. Python allocates every array and checks every shape.
#include "solver/cuda/solver.hpp"

#include "bind/cuda/dlpack.hpp"
#include "bind/solver_options.hpp"
#include "solver/cuda/register_sweeps.hpp"

namespace ib::bind {
namespace {

// Runs body(call) without the GIL. `how` is (allocate, progress, threads, blocks).
template <class Body>
void run(cuda::Stream stream, const py::tuple& how, const Body& body) {
  py::list memory;
  const auto allocate = [&](Index bytes) {
    const py::gil_scoped_acquire held;
    const py::object piece = how[0](bytes);
    memory.append(piece);
    return reinterpret_cast<char*>(piece.cast<Tensor<std::uint8_t>>().data);
  };
  const int threads = how[2].cast<int>(), blocks = how[3].cast<int>();
  const py::object progress = how[1];
  run_released(
      1,
      [&](runtime::Context& context) {
        body(cuda::Call{stream, context, allocate, threads, blocks});
      },
      progress);
}

template <class T>
cuda::Tables<T> view(Tensor<T> conditional, Tensor<T> margins, Index n_x, Index n_y) {
  return {conditional.data, margins.data, conditional.shape[0], n_x, n_y};
}

template <class In, class T>
bool load_tables(cuda::Stream stream, Tensor<T> conditional, Tensor<T> margins, Index n_x,
                 Index n_y, Tensor<In> counts, const py::tuple& how) {
  bool sound = false;
  run(stream, how, [&](const cuda::Call& call) {
    sound = cuda::load_tables(call, counts.data, view(conditional, margins, n_x, n_y));
  });
  return sound;
}

template <class T>
void solve_paths(cuda::Stream stream, Tensor<T> conditional, Tensor<T> margins, Index n_x,
                 Index n_y, Tensor<Index> paths, Tensor<double> betas, Tensor<double> starts,
                 bool are_states, Index widest_start, const py::tuple& options,
                 Tensor<double> figures, Tensor<double> states, Tensor<T> encoders,
                 Tensor<T> decoders, Tensor<T> marginals, const py::tuple& how) {
  const cuda::SolverJob<T> job{view(conditional, margins, n_x, n_y),
                               reinterpret_cast<const cuda::Path*>(paths.data),
                               paths.shape[0],
                               betas.data,
                               starts.data,
                               are_states,
                               widest_start,
                               solver_options(options),
                               figures.data,
                               states.data,
                               encoders.data,
                               decoders.data,
                               marginals.data,
                               marginals.data ? marginals.shape[1] : 0};
  const bool searches = solver_method(options) == Method::search;
  run(stream, how, [&](const cuda::Call& call) {
    if constexpr (std::is_same_v<T, double>) {
      if (searches) return cuda::search(call, job);
    }
    cuda::iterate(call, job);
  });
}

void find_onsets(cuda::Stream stream, Tensor<double> conditional, Tensor<double> margins, Index n_x,
                 Index n_y, double tolerance, Index max_iter, bool single, Tensor<double> figures,
                 Tensor<double> r, const py::tuple& how) {
  const OnsetOptions options{tolerance, max_iter,
                             single ? kLeastCorrelation<float> : kLeastCorrelation<double>};
  run(stream, how, [&](const cuda::Call& call) {
    cuda::find_onsets(call, view(conditional, margins, n_x, n_y), options, figures.data, r.data);
  });
}

enum BroadStep { kEncode, kDecodeStart, kDecode };

template <class T>
void broad_step(cuda::Stream stream, int step, Tensor<T> conditional, Tensor<T> margins, Index n_x,
                Index n_y, Tensor<double> betas, const py::tuple& options, Tensor<T> encoder,
                Tensor<T> joint, Tensor<double> noise, Tensor<double> cluster_sums,
                Tensor<double> figures, Tensor<T> state, Tensor<T> next) {
  const cuda::Tables<T> tables = view(conditional, margins, n_x, n_y);
  const cuda::BroadSweep<T> sweep{tables,
                                  betas.size() / tables.count,
                                  cluster_sums.shape[1],
                                  betas.data,
                                  solver_options(options),
                                  encoder.data,
                                  joint.data,
                                  state.data,
                                  next.data,
                                  noise.data,
                                  cluster_sums.data,
                                  figures.data};
  if (step == kEncode) return cuda::broad_encode(stream, sweep);
  cuda::broad_decode(stream, sweep, step == kDecode);
}

const Binding binding([](py::module_& module) {
  module.attr("large_table") = cuda::kLargeTable;
  module.attr("negligible") =
      py::dict(py::arg("float32") = kNegligible<float>, py::arg("float64") = kNegligible<double>);
  module.def("can_reside", cuda::can_reside);
  module.def("load_tables", load_tables<double, double>);
  module.def("load_tables", load_tables<float, double>);
  module.def("load_tables", load_tables<float, float>);
  module.def("solve_paths", solve_paths<double>);
  module.def("solve_paths", solve_paths<float>);
  module.def("find_onsets", find_onsets);
  module.def("broad_step", broad_step<double>);
  module.def("broad_step", broad_step<float>);
  module.def("draw_encoder", [](cuda::Stream stream, Tensor<double> out, std::uint64_t seed) {
    cuda::draw_encoder(stream, out.data, out.size(), seed);
  });
});

}  // namespace
}  // namespace ib::bind
