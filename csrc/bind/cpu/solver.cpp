// Binds the solver and the onset. Python checks shapes and options, and the kernels check entries.
// A `table` is a CpuJoint; `start`, `runs` and `options` are as in infobottle/solver/backend.py.
#include "solver/cpu/solver.hpp"

#include <algorithm>

#include "bind/cpu/tables.hpp"
#include "bind/solver_options.hpp"
#include "capi/capi.hpp"

namespace ib::bind {
namespace {

using namespace py::literals;

// Gives the buffer's memory to NumPy.
template <class T>
py::array adopt(runtime::Buffer<T>& buffer, std::initializer_list<py::ssize_t> shape) {
  T* data = buffer.detach();
  return Array<T>(shape, data, py::capsule(data, runtime::release));
}

template <class T>
py::array stats_rows(const std::vector<Point<T>>& points) {
  Array<double> table({py::ssize_t(points.size()), py::ssize_t(kStatsColumns)});
  for (std::size_t i = 0; i < points.size(); ++i) {
    points[i].stats.write(table.mutable_data(i), points[i].n_clusters);
  }
  return table;
}

// The solutions of a stack, padded with empty clusters to the widest.
template <class T>
py::tuple stack_solutions(std::vector<Point<T>>& points, Index n_x, Index n_y) {
  const Index count = Index(points.size());
  Index wide = 0;
  for (const Point<T>& point : points) wide = std::max(wide, point.n_clusters);
  Array<T> encoders({count, n_x, wide}), decoders({count, wide, n_y}), marginals({count, wide});
  for (Index i = 0; i < count; ++i) {
    const Point<T> point = std::move(points[i]);
    const Index n = point.n_clusters;
    const auto copy_padded = [&](const T* from, T* to) {
      std::fill(std::copy_n(from, n, to), to + wide, T(0));
    };
    T *encoder = encoders.mutable_data(i), *decoder = decoders.mutable_data(i);
    for (Index x = 0; x < n_x; ++x) copy_padded(&point.encoder[x * n], encoder + x * wide);
    copy_padded(point.marginal.data(), marginals.mutable_data(i));
    T* const py = std::copy_n(point.decoder.data(), n * n_y, decoder);
    if (n == wide) continue;
    // An empty cluster decodes to p(y).
    std::fill_n(py, n_y, T(0));
    for (Index z = 0; z < n; ++z) {
      for (Index y = 0; y < n_y; ++y) py[y] += point.marginal[z] * decoder[z * n_y + y];
    }
    for (Index z = n + 1; z < wide; ++z) std::copy_n(py, n_y, decoder + z * n_y);
  }
  return py::make_tuple(encoders, decoders, marginals);
}

void set_start(Path& path, py::handle start) {
  const py::object encoder = start.attr("encoder"), state = start.attr("state");
  path.encoder = data_of<double>(encoder);
  path.state = data_of<double>(state);
  if (path.state) path.n_start = py::len(state);
  if (!path.encoder) return;
  const auto array = encoder.cast<py::array>();
  path.n_start = array.shape(array.ndim() - 1);
  if (array.ndim() == 3) path.encoder += path.table * array.shape(1) * array.shape(2);
}

// The stats and the state of each point. One that is not finished has no clusters, and None.
template <class T>
py::tuple stats_and_states(std::vector<Point<T>>& points, Index n_y) {
  py::list states;
  for (Point<T>& point : points) {
    const Index n = point.n_clusters;
    states.append(n ? py::object(adopt(point.state, {n, n_y + 1})) : py::none());
  }
  return py::make_tuple(stats_rows(points), states);
}

// Returns a Point for each β. If the call fails, `on_stop` first gets their stats_and_states.
template <class T>
std::vector<Point<T>> run(const Tables<T>& tables, const Array<double>& betas,
                          const std::vector<Path>& paths, py::handle options, bool states_only,
                          py::handle progress, py::handle on_stop = py::none()) {
  std::vector<Point<T>> points(betas.size());
  const SolverJob<T> job{tables,
                         betas.data(),
                         paths.data(),
                         Index(paths.size()),
                         solver_options(options),
                         solver_method(options),
                         states_only,
                         points.data()};
  const auto body = [&](runtime::Context& context) { IB_DISPATCH(solve_paths<T>)(context, job); };
  try {
    run_released(options.attr("threads").cast<int>(), body, progress);
  } catch (const std::exception&) {
    if (!on_stop.is_none()) on_stop(*stats_and_states(points, tables.n_y));
    throw;
  }
  return points;
}

// Returns (stats, encoder, decoder, marginal), at one β for each table.
template <class T>
py::tuple solve(py::handle table, const Array<double>& betas, py::handle start, py::handle options,
                py::handle progress) {
  const Tables<T> tables = view_tables<T>(table);
  const Index n_x = tables.n_x, n_y = tables.n_y;
  std::vector<Path> paths(tables.count);
  for (Index i = 0; i < tables.count; ++i) {
    paths[i].table = paths[i].first = i;
    set_start(paths[i], start);
  }
  auto points = run(tables, betas, paths, options, /*states_only=*/false, progress);
  const py::array stats = stats_rows(points);
  const bool stacked = py::len(table.attr("shape")) == 3;
  if (stacked) return py::make_tuple(stats) + stack_solutions(points, n_x, n_y);
  Point<T>& point = points[0];
  const Index n = point.n_clusters;
  return py::make_tuple(stats, adopt(point.encoder, {n_x, n}), adopt(point.decoder, {n, n_y}),
                        adopt(point.marginal, {n}));
}

// Returns (stats, states), along consecutive runs of β on one table.
template <class T>
py::tuple follow(py::handle table, const Array<double>& betas, const py::list& runs,
                 py::handle options, py::handle progress, py::handle on_stop) {
  const Tables<T> tables = view_tables<T>(table);
  std::vector<Path> paths;
  Index first = 0;
  for (const py::handle item : runs) {
    paths.push_back({/*table=*/0, first, item.attr("length").cast<Index>()});
    set_start(paths.back(), item.attr("start"));
    first += paths.back().count;
  }
  auto points = run(tables, betas, paths, options, /*states_only=*/true, progress, on_stop);
  return stats_and_states(points, tables.n_y);
}

// Returns (stats, r), each with a row for each table.
template <class T>
py::tuple onset(py::handle table, double tol, Index max_iter, int threads) {
  const Tables<T> tables = view_tables<T>(table);
  const OnsetOptions options{tol, max_iter, kLeastCorrelation<T>};
  std::vector<OnsetStats> found(tables.count);
  Array<T> r({tables.count, tables.n_x});
  T* const r_data = r.mutable_data();
  run_released(threads, [&](runtime::Context& context) {
    IB_DISPATCH(find_onsets<T>)(context, tables, options, found.data(), r_data);
  });
  Array<double> stats({tables.count, Index(kOnsetStatsColumns)});
  for (Index i = 0; i < tables.count; ++i) found[i].write(stats.mutable_data(i));
  return py::make_tuple(stats, r);
}

template <class T>
double information(py::handle table) {
  const Tables<T> tables = view_tables<T>(table);
  double result = 0;
  run_released(1, [&](runtime::Context& context) {
    result = IB_DISPATCH(table_information<T>)(context, tables);
  });
  return result;
}

double measure_workspace(Index n_x, Index n_y, Index itemsize, py::handle options, Index n_start,
                         bool grows) {
  const auto measure =
      itemsize == 4 ? IB_DISPATCH(workspace_bytes<float>) : IB_DISPATCH(workspace_bytes<double>);
  return measure(n_x, n_y, solver_method(options), solver_options(options).max_clusters, n_start,
                 grows);
}

bool is_encoder(const Array<double>& rows) {
  const Index n = rows.shape(rows.ndim() - 1);
  return api::is_encoder(rows.data(), rows.size() / n, n);
}

const Binding binding([](py::module_& module) {
  py::enum_<SolverMethod>(module, "SolverMethod")
      .value("accelerated", SolverMethod::accelerated)
      .value("textbook", SolverMethod::textbook)
      .value("expand", SolverMethod::expand);
  py::enum_<Optimality>(module, "Optimality")
      .value("unchecked", Optimality::unchecked)
      .value("confirmed", Optimality::confirmed)
      .value("improved", Optimality::improved);
  module.attr("onset_kinds") = column_names(kOnsetKindNames);
  module.attr("solver_columns") = column_names(kStatsNames);
  module.attr("onset_columns") = column_names(kOnsetStatsNames);
  module.attr("max_beta") = kMaxBeta;
  module.attr("max_sweeps") = kMaxSweeps;
  module.attr("onset_tolerance") = OnsetOptions().tolerance;
  module.attr("onset_steps") = OnsetOptions().max_iter;
  module.def("default_tolerance", default_tolerance, "n_x"_a, "n_y"_a);
  module.def("is_encoder", is_encoder, "rows"_a);
  module.def("solver_workspace_bytes", measure_workspace, "n_x"_a, "n_y"_a, "itemsize"_a,
             "options"_a, "n_start"_a, "grows"_a = true);
  module.def("solve", by_precision(solve<float>, solve<double>), "table"_a, "betas"_a, "start"_a,
             "options"_a, "progress"_a);
  module.def("follow", by_precision(follow<float>, follow<double>), "table"_a, "betas"_a, "runs"_a,
             "options"_a, "progress"_a, "on_stop"_a);
  module.def("onset", by_precision(onset<float>, onset<double>), "table"_a, "tol"_a, "max_iter"_a,
             "threads"_a);
  module.def("table_information", by_precision(information<float>, information<double>), "table"_a);
});

}  // namespace
}  // namespace ib::bind
