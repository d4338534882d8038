// The solver and the onset. Shapes and options are checked in Python, entries here.
#include "solver/cpu/solver.hpp"

#include <algorithm>

#include "bind/solver_options.hpp"
#include "capi/capi.hpp"

namespace ib::bind {
namespace {

// `sparse` is None, or (n_x, n_y, row_start, column) with `values` the non-zeros.
template <class T>
Tables<T> view_tables(const py::array& values, py::handle sparse) {
  const T* data = static_cast<const T*>(values.data());
  if (sparse.is_none()) {
    const auto last = values.ndim() - 1;
    return {data, last == 2 ? values.shape(0) : 1, values.shape(last - 1), values.shape(last)};
  }
  const auto parts = py::reinterpret_borrow<py::tuple>(sparse);
  const auto indices = [&](int i) {
    return static_cast<const Index*>(parts[i].cast<py::array>().data());
  };
  return {data, 1, parts[0].cast<Index>(), parts[1].cast<Index>(), indices(2), indices(3)};
}

// Gives the buffer's memory to NumPy.
template <class T>
py::array adopt(runtime::Buffer<T>& buffer, std::initializer_list<py::ssize_t> shape) {
  T* data = buffer.detach();
  return Array<T>(shape, data, py::capsule(data, runtime::release));
}

template <class T>
py::array figure_table(const std::vector<Point<T>>& points) {
  Array<double> table({py::ssize_t(points.size()), py::ssize_t(kFigures)});
  for (std::size_t i = 0; i < points.size(); ++i) {
    points[i].figures.write(table.mutable_data(i), points[i].n_clusters);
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
    std::fill_n(py, n_y, T(0));
    for (Index z = 0; z < n; ++z) {
      for (Index y = 0; y < n_y; ++y) py[y] += point.marginal[z] * decoder[z * n_y + y];
    }
    for (Index z = n + 1; z < wide; ++z) std::copy_n(py, n_y, decoder + z * n_y);
  }
  return py::make_tuple(encoders, decoders, marginals);
}

template <class T>
SolverJob<T> make_job(const py::array& values, py::handle sparse, const py::tuple& options) {
  SolverJob<T> job;
  job.tables = view_tables<T>(values, sparse);
  job.method = solver_method(options);
  job.options = solver_options(options);
  return job;
}

// A start is None, or a float64 array: an encoder (one for each table, if 3-D), or else a state.
void set_start(Path& path, py::handle start, bool is_state) {
  if (start.is_none()) return;
  const auto array = py::reinterpret_borrow<py::array>(start);
  const double* data = static_cast<const double*>(array.data());
  path.n_start = array.shape(is_state ? 0 : array.ndim() - 1);
  if (array.ndim() == 3) data += path.table * array.shape(1) * array.shape(2);
  (is_state ? path.state : path.encoder) = data;
}

template <class T>
std::vector<Point<T>> run(SolverJob<T>& job, const std::vector<Path>& paths, const double* betas,
                          Index n_points, const py::tuple& options, py::handle progress) {
  std::vector<Point<T>> points(n_points);
  job.paths = paths.data(), job.n_paths = Index(paths.size());
  job.betas = betas, job.points = points.data();
  run_released(
      options[6].cast<int>(),
      [&](runtime::Context& context) { IB_DISPATCH(solve_paths<T>)(context, job); }, progress);
  return points;
}

// One β on each table: (figures, encoder, decoder, marginal). `beta` is a float, or one a table.
template <class T>
py::tuple solve(const py::array& values, py::handle sparse, py::handle beta, py::handle start,
                bool is_state, const py::tuple& options) {
  SolverJob<T> job = make_job<T>(values, sparse, options);
  const Index count = job.tables.count, n_x = job.tables.n_x, n_y = job.tables.n_y;
  std::vector<double> betas(count, PyFloat_Check(beta.ptr()) ? beta.cast<double>() : 0.0);
  if (!PyFloat_Check(beta.ptr()))
    std::copy_n(beta.cast<Array<double>>().data(), count, betas.data());
  std::vector<Path> paths(count);
  for (Index i = 0; i < count; ++i) set_start(paths[i] = {i, i}, start, is_state);
  auto points = run(job, paths, betas.data(), count, options, py::none());
  const py::array figures = figure_table(points);
  if (values.ndim() == 3) return py::make_tuple(figures) + stack_solutions(points, n_x, n_y);
  Point<T>& point = points[0];
  const Index n = point.n_clusters;
  return py::make_tuple(figures, adopt(point.encoder, {n_x, n}), adopt(point.decoder, {n, n_y}),
                        adopt(point.marginal, {n}));
}

// Runs of β on one table, each given as (count, start): (figures, states).
template <class T>
py::tuple follow(const py::array& values, py::handle sparse, const Array<double>& betas,
                 const py::list& runs, bool is_state, const py::tuple& options,
                 py::handle progress) {
  SolverJob<T> job = make_job<T>(values, sparse, options);
  job.states_only = true;
  std::vector<Path> paths;
  Index first = 0;
  for (const py::handle item : runs) {
    const auto pair = item.cast<py::tuple>();
    paths.push_back({0, first, pair[0].cast<Index>()});
    set_start(paths.back(), pair[1], is_state);
    first += paths.back().count;
  }
  auto points = run(job, paths, betas.data(), first, options, progress);
  py::list states;
  for (Point<T>& point : points) {
    states.append(adopt(point.state, {point.n_clusters, job.tables.n_y + 1}));
  }
  return py::make_tuple(figure_table(points), states);
}

// (figures, r), each with a row for each table.
template <class T>
py::tuple onset(const py::array& values, py::handle sparse, const OnsetOptions& options,
                int threads) {
  const Tables<T> tables = view_tables<T>(values, sparse);
  std::vector<OnsetFigures> found(tables.count);
  Array<T> r({tables.count, tables.n_x});
  T* const r_data = r.mutable_data();
  run_released(threads, [&](runtime::Context& context) {
    IB_DISPATCH(find_onsets<T>)(context, tables, options, found.data(), r_data);
  });
  Array<double> figures({tables.count, Index(kOnsetFigures)});
  for (Index i = 0; i < tables.count; ++i) found[i].write(figures.mutable_data(i));
  return py::make_tuple(figures, r);
}

template <class T>
double information(const py::array& values, py::handle sparse) {
  const Tables<T> tables = view_tables<T>(values, sparse);
  double result = 0;
  run_released(1, [&](runtime::Context& context) {
    result = IB_DISPATCH(table_information<T>)(context, tables);
  });
  return result;
}

// Every array is C-contiguous, and float32 or float64.
const Binding binding([](py::module_& module) {
  module.attr("max_beta") = kMaxBeta;
  module.attr("max_sweeps") = kMaxSweeps;
  module.attr("onset_tolerance") = OnsetOptions().tolerance;
  module.attr("onset_steps") = OnsetOptions().max_iter;
  module.def("default_tolerance", [](Index n_x, Index n_y) { return default_tolerance(n_x, n_y); });

  module.def("is_encoder", [](const py::array& rows) {
    const Index n = rows.shape(rows.ndim() - 1);
    return api::is_encoder(static_cast<const double*>(rows.data()), rows.size() / n, n);
  });

  module.def("solve", [](const py::array& values, py::handle sparse, py::handle beta,
                         py::handle start, bool is_state, const py::tuple& options) {
    return (is_float32(values) ? solve<float> : solve<double>)(values, sparse, beta, start, is_state,
                                                           options);
  });
  module.def("follow", [](const py::array& values, py::handle sparse, const Array<double>& betas,
                          const py::list& runs, bool is_state, const py::tuple& options,
                          py::handle progress) {
    return (is_float32(values) ? follow<float> : follow<double>)(values, sparse, betas, runs, is_state,
                                                             options, progress);
  });
  module.attr("onset_figures") = kOnsetFigures;
  module.def("onset", [](const py::array& values, py::handle sparse, double tolerance,
                         Index max_iter, int threads) {
    const OnsetOptions options{
        tolerance, max_iter, is_float32(values) ? kLeastCorrelation<float> : kLeastCorrelation<double>};
    return (is_float32(values) ? onset<float> : onset<double>)(values, sparse, options, threads);
  });
  module.def("table_information", [](const py::array& values, py::handle sparse) {
    return (is_float32(values) ? information<float> : information<double>)(values, sparse);
  });
});

}  // namespace
}  // namespace ib::bind
