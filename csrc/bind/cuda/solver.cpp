// Binds the GPU's solver and onset. Python allocates every array and checks every shape.
#include "solver/cuda/solver.hpp"

#include "bind/cuda/dlpack.hpp"
#include "bind/solver_options.hpp"
#include "solver/cuda/register_sweeps.hpp"

namespace ib::bind {
namespace {

using namespace py::literals;

// Runs body(call) without the GIL. `launch` is a Launch of infobottle/solver/gpu.py.
template <class Body>
void run(cuda::Stream stream, py::handle launch, const Body& body) {
  py::list memory;
  const auto allocate = [&](Index bytes) {
    const py::gil_scoped_acquire held;
    const py::object piece = launch.attr("allocate")(bytes);
    memory.append(piece);
    return reinterpret_cast<char*>(piece.cast<Tensor<std::uint8_t>>().data);
  };
  const int threads = launch.attr("threads").cast<int>(),
            blocks = launch.attr("blocks").cast<int>();
  const py::object progress = launch.attr("progress");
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
                 Index n_y, Tensor<In> counts, py::handle launch) {
  bool sound = false;
  run(stream, launch, [&](const cuda::Call& call) {
    sound = cuda::load_tables(call, counts.data, view(conditional, margins, n_x, n_y));
  });
  return sound;
}

template <class T>
void solve_paths(cuda::Stream stream, Tensor<T> conditional, Tensor<T> margins, Index n_x,
                 Index n_y, Tensor<Index> paths, Tensor<double> betas, Tensor<double> starts,
                 bool are_states, Index widest_start, py::handle options, Tensor<double> stats,
                 Tensor<double> states, Tensor<T> encoders, Tensor<T> decoders, Tensor<T> marginals,
                 py::handle launch) {
  const cuda::SolverJob<T> job{view(conditional, margins, n_x, n_y),
                               reinterpret_cast<const cuda::Path*>(paths.data),
                               paths.shape[0],
                               betas.data,
                               starts.data,
                               are_states,
                               widest_start,
                               solver_options(options),
                               stats.data,
                               states.data,
                               encoders.data,
                               decoders.data,
                               marginals.data,
                               marginals.data ? marginals.shape[1] : 0};
  const bool accelerated = solver_method(options) == SolverMethod::accelerated;
  run(stream, launch, [&](const cuda::Call& call) {
    if constexpr (std::is_same_v<T, double>) {
      if (accelerated) return cuda::solve_accelerated(call, job);
    }
    cuda::iterate(call, job);
  });
}

void find_onsets(cuda::Stream stream, Tensor<double> conditional, Tensor<double> margins, Index n_x,
                 Index n_y, double tolerance, Index max_iter, bool is_float32, Tensor<double> stats,
                 Tensor<double> r, py::handle launch) {
  const OnsetOptions options{tolerance, max_iter,
                             is_float32 ? kLeastCorrelation<float> : kLeastCorrelation<double>};
  run(stream, launch, [&](const cuda::Call& call) {
    cuda::find_onsets(call, view(conditional, margins, n_x, n_y), options, stats.data, r.data);
  });
}

enum class MatmulStep { encode, decode_start, decode };

template <class T>
void matmul_step(cuda::Stream stream, Tensor<T> conditional, Tensor<T> margins, Index n_x,
                 Index n_y, MatmulStep step, Tensor<double> betas, py::handle options,
                 Tensor<T> encoder, Tensor<T> joint, Tensor<double> conditional_entropy,
                 Tensor<double> cluster_sums, Tensor<double> stats, Tensor<T> state,
                 Tensor<T> next) {
  const cuda::Tables<T> tables = view(conditional, margins, n_x, n_y);
  const cuda::MatmulSweep<T> sweep{tables,
                                   betas.size() / tables.count,
                                   cluster_sums.shape[1],
                                   betas.data,
                                   solver_options(options),
                                   encoder.data,
                                   joint.data,
                                   state.data,
                                   next.data,
                                   conditional_entropy.data,
                                   cluster_sums.data,
                                   stats.data};
  if (step == MatmulStep::encode) return cuda::matmul_encode(stream, sweep);
  cuda::matmul_decode(stream, sweep, /*counts=*/step == MatmulStep::decode);
}

void draw_encoder(cuda::Stream stream, Tensor<double> out, std::uint64_t seed) {
  cuda::draw_encoder(stream, out.data, out.size(), seed);
}

// Defines a function whose first arguments are the stream and the fields of Python's Tables.
template <class Function, class... Names>
void define(py::module_& module, const char* name, Function function, Names... names) {
  module.def(name, function, "stream"_a, "conditional"_a, "margins"_a, "n_x"_a, "n_y"_a, names...);
}

template <class T>
void define_for_precision(py::module_& module) {
  define(module, "load_tables", load_tables<float, T>, "counts"_a, "launch"_a);
  define(module, "solve_paths", solve_paths<T>, "paths"_a, "betas"_a, "starts"_a, "are_states"_a,
         "widest_start"_a, "options"_a, "stats"_a, "states"_a = py::none(),
         "encoders"_a = py::none(), "decoders"_a = py::none(), "marginals"_a = py::none(),
         py::kw_only(), "launch"_a);
  define(module, "matmul_step", matmul_step<T>, "step"_a, "betas"_a, "options"_a, "encoder"_a,
         "joint"_a, "conditional_entropy"_a, "cluster_sums"_a, "stats"_a, "state"_a, "next"_a);
}

const Binding binding([](py::module_& module) {
  // Local, so that the emulated module can be loaded beside the real one.
  py::enum_<MatmulStep>(module, "MatmulStep", py::module_local())
      .value("encode", MatmulStep::encode)
      .value("decode_start", MatmulStep::decode_start)
      .value("decode", MatmulStep::decode);
  module.attr("path_columns") = column_names(cuda::kPathNames);
  module.attr("large_table") = cuda::kLargeTable;
  module.attr("negligible") =
      py::dict("float32"_a = kNegligible<float>, "float64"_a = kNegligible<double>);
  module.def("fits_in_registers", cuda::fits_in_registers, "n_clusters"_a, "n_y"_a);
  module.def("draw_encoder", draw_encoder, "stream"_a, "out"_a, "seed"_a);
  define(module, "load_tables", load_tables<double, double>, "counts"_a, "launch"_a);
  define(module, "find_onsets", find_onsets, "tol"_a, "max_iter"_a, "is_float32"_a, "stats"_a,
         "r"_a, "launch"_a);
  define_for_precision<double>(module);
  define_for_precision<float>(module);
});

}  // namespace
}  // namespace ib::bind
