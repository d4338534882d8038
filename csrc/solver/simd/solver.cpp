// The CPU's entry points (solver/cpu/solver.hpp): they share the tables out among threads, and run
// the solver or the onset on each with a SimdTeam.
#include "solver/simd/workspace.hpp"

namespace ib::IB_ISA {
namespace {

template <class Clusters, class T>
void record(runtime::Context& context, Clusters& clusters, bool state_only, Point<T>& point) {
  const Index n = clusters.n, n_x = clusters.table.n_x, n_y = clusters.table.n_y;
  point.stats = clusters.stats;
  if (state_only) {
    clusters.write_state(Matrix<double>{point.state.reserve(n * (n_y + 1)), n_y + 1});
  } else {
    clusters.write_solution(Matrix<T>{point.encoder.reserve(n_x * n), n},
                            Matrix<T>{point.decoder.reserve(n * n_y), n_y},
                            point.marginal.reserve(n));
  }
  point.n_clusters = n;  // last, since it marks the point as finished
  context.advance(1);
}

// False if the path gives no start.
template <class Clusters>
bool start(Clusters& clusters, const Path& path) {
  const Index n = path.n_start;
  if (path.state) {
    clusters.start_from_state(n, Matrix<const double>{path.state, clusters.table.n_y + 1});
  } else if (path.encoder) {
    clusters.start_from_encoder(n, [&](Index x, Index z) { return path.encoder[x * n + z]; });
  }
  return path.state || path.encoder;
}

using CpuPathSolver = PathSolver<SimdTeam<double>>;

// Solves at these β of the job. If `solver` runs out of room, a larger one takes over,
// and `memory`, which holds the arrays of `solver`, is freed.
template <class T>
void follow_path(runtime::Context& context, const SolverJob<T>& job, Range points,
                 Workspace<double>& workspace, CpuPathSolver& solver,
                 runtime::Buffer<char>& memory) {
  for (Index i = points.begin; i < points.end; ++i) {
    if (solver.solve(job.betas[i], i + 1 < points.end)) {
      record(context, solver.clusters, job.states_only, job.points[i]);
      continue;
    }
    runtime::Buffer<char> more_memory;
    auto larger =
        workspace.make_in<CpuPathSolver>(more_memory, job.options, solver.wanted_capacity);
    larger.take_over(solver);
    runtime::release(memory.detach());
    return follow_path(context, job, {i, points.end}, workspace, larger, more_memory);
  }
}

template <class T>
void solve_accelerated(runtime::Context& context, const SolverJob<T>& job, const Path& path,
                       Workspace<double>& workspace) {
  const Index capacity = first_capacity(job.tables.n_x, job.options.max_clusters, path.n_start);
  auto solver = workspace.make<CpuPathSolver>(job.options, capacity);
  if (start(solver.clusters, path)) solver.keep_start();
  const Range points{path.first, path.first + path.count};
  follow_path(context, job, points, workspace, solver, workspace.memory);
}

template <class T, class Work>
void iterate(runtime::Context& context, const SolverJob<T>& job, const Path& path,
             Workspace<Work>& workspace) {
  const Index n = path.n_start ? path.n_start : job.options.max_clusters;
  auto clusters = workspace.template make<Clusters<SimdTeam<Work>, Work, false>>(n);
  for (Index i = path.first; i < path.first + path.count; ++i) {
    if (!start(clusters, path)) clusters.start_at_random(n, job.options.seed);
    clusters.iterate(job.betas[i], job.options);
    record(context, clusters, job.states_only, job.points[i]);
  }
}

// Calls `run` on each path, with its table loaded in the precision Work.
template <class Work, class T, class Run>
void each_path(runtime::Context& context, const SolverJob<T>& job, Index n_clusters, Run run) {
  const Tables<T>& in = job.tables;
  const Index entries = in.row_start ? in.row_start[in.n_x] : in.n_x * in.n_y;
  share_out<Work>(context, job.n_paths, entries * n_clusters,
                  [&](Range paths, Workspace<Work>& workspace) {
                    workspace.team.reports_sweeps = !job.states_only && job.n_paths == 1;
                    for (Index p = paths.begin; p < paths.end; ++p) {
                      const Path& path = job.paths[p];
                      if (p == paths.begin || path.table != job.paths[p - 1].table) {
                        workspace.table.load(context, in, path.table);
                      }
                      const runtime::FlushSubnormals flush;
                      run(context, job, path, workspace);
                    }
                  });
}

}  // namespace

template <class T>
void solve_paths(runtime::Context& context, const SolverJob<T>& job) {
  const Index n = job.options.max_clusters;
  switch (job.method) {
    case SolverMethod::accelerated:  // most of its time is spent on few clusters
      return each_path<double>(context, job, lesser(n, Index(16)), solve_accelerated<T>);
    case SolverMethod::textbook:
      return each_path<T>(context, job, n, iterate<T, T>);
    case SolverMethod::expand:
      return each_path<double>(context, job, n, iterate<T, double>);
  }
}

template void solve_paths(runtime::Context&, const SolverJob<float>&);
template void solve_paths(runtime::Context&, const SolverJob<double>&);

template <class T>
double workspace_bytes(Index n_x, Index n_y, SolverMethod method, Index max_clusters, Index n_start,
                       bool grows) {
  const bool is_textbook = method == SolverMethod::textbook;
  const Index capacity = is_textbook ? max_clusters
                         : grows     ? first_capacity(n_x, max_clusters, n_start)
                                     : greater(solver_capacity(n_x, max_clusters), n_start);
  // Past any real memory the arena's count could overflow, and a lower bound serves as well.
  const double least = double(greater(capacity, n_start)) * double(n_x + n_y);
  if (least > 0x1p50) return least;
  runtime::Context context(1);
  if (is_textbook) {
    Workspace<T> workspace(context);
    workspace.table.set_shape(n_x, n_y);
    return workspace.template measure<Clusters<SimdTeam<T>, T, false>>(max_clusters);
  }
  Workspace<double> workspace(context);
  workspace.table.set_shape(n_x, n_y);
  SolverOptions options;
  options.max_clusters = max_clusters;
  return workspace.measure<CpuPathSolver>(options, capacity);
}

template double workspace_bytes<float>(Index, Index, SolverMethod, Index, Index, bool);
template double workspace_bytes<double>(Index, Index, SolverMethod, Index, Index, bool);

template <class T>
void find_onsets(runtime::Context& context, const Tables<T>& tables, const OnsetOptions& options,
                 OnsetStats* stats, T* r) {
  const Index work = tables.n_x * tables.n_y * lesser(tables.n_x, Index(16));
  share_out<double>(context, tables.count, work, [&](Range range, Workspace<double>& workspace) {
    for (Index i = range.begin; i < range.end; ++i) {
      workspace.table.load(context, tables, i);
      const runtime::FlushSubnormals flush;
      auto finder = workspace.make<OnsetWorkspace<SimdTeam<double>>>();
      finder.onset.find(options);
      finder.onset.write_r(r + i * tables.n_x);
      stats[i] = finder.onset.stats;
    }
  });
}

template void find_onsets(runtime::Context&, const Tables<float>&, const OnsetOptions&, OnsetStats*,
                          float*);
template void find_onsets(runtime::Context&, const Tables<double>&, const OnsetOptions&,
                          OnsetStats*, double*);

template <class T>
double table_information(runtime::Context& context, const Tables<T>& tables) {
  Workspace<double> workspace(context);
  workspace.table.load(context, tables, 0);
  return workspace.make<Candidates<SimdTeam<double>>>(Index(0)).information();
}

template double table_information(runtime::Context&, const Tables<float>&);
template double table_information(runtime::Context&, const Tables<double>&);

}  // namespace ib::IB_ISA
