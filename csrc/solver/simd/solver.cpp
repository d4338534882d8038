#include "solver/simd/team.hpp"

namespace ib::IB_ISA {
namespace {

template <class Clusters, class T>
void record(runtime::Context& context, Clusters& clusters, bool state_only, Point<T>& point) {
  const Index n = point.n_clusters = clusters.n, n_x = clusters.table.n_x, n_y = clusters.table.n_y;
  point.figures = clusters.figures;
  if (state_only) {
    clusters.write_state(Matrix<double>{point.state.reserve(n * (n_y + 1)), n_y + 1});
  } else {
    clusters.write_solution(Matrix<T>{point.encoder.reserve(n_x * n), n},
                            Matrix<T>{point.decoder.reserve(n * n_y), n_y},
                            point.marginal.reserve(n));
  }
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

template <class T>
void search(runtime::Context& context, const SolverJob<T>& job, const Path& path,
            Workshop<double>& shop) {
  auto solver = shop.make<Search<SimdTeam<double>>>(job.options, path.n_start);
  if (start(solver.clusters, path)) solver.keep_start();
  for (Index i = path.first; i < path.first + path.count; ++i) {
    solver.solve(job.betas[i], i + 1 < path.first + path.count);
    record(context, solver.clusters, job.states_only, job.points[i]);
  }
}

template <class T, class Work>
void iterate(runtime::Context& context, const SolverJob<T>& job, const Path& path,
             Workshop<Work>& shop) {
  const Index n = path.n_start ? path.n_start : job.options.max_clusters;
  auto clusters = shop.template make<Clusters<SimdTeam<Work>, Work, false>>(n);
  for (Index i = path.first; i < path.first + path.count; ++i) {
    if (!start(clusters, path)) clusters.start_at_random(n, job.options.seed);
    clusters.iterate(job.betas[i], job.options);
    record(context, clusters, job.states_only, job.points[i]);
  }
}

template <class Work, class T, class Run>
void each_path(runtime::Context& context, const SolverJob<T>& job, Index n_clusters, Run run) {
  const Tables<T>& in = job.tables;
  const Index entries = in.row_start ? in.row_start[in.n_x] : in.n_x * in.n_y;
  share_out<Work>(context, job.n_paths, entries * n_clusters,
                  [&](Range paths, Workshop<Work>& shop) {
                    for (Index p = paths.begin; p < paths.end; ++p) {
                      const Path& path = job.paths[p];
                      if (p == paths.begin || path.table != job.paths[p - 1].table) {
                        shop.table.load(context, in, path.table);
                      }
                      const runtime::FlushSubnormals flush;
                      run(context, job, path, shop);
                    }
                  });
}

}  // namespace

template <class T>
void solve_paths(runtime::Context& context, const SolverJob<T>& job) {
  const Index n = job.options.max_clusters;
  switch (job.method) {
    case Method::search:  // most of a search is spent on few clusters
      return each_path<double>(context, job, lesser(n, Index(16)), search<T>);
    case Method::textbook:
      return each_path<T>(context, job, n, iterate<T, T>);
    case Method::expand:
      return each_path<double>(context, job, n, iterate<T, double>);
  }
}

template void solve_paths(runtime::Context&, const SolverJob<float>&);
template void solve_paths(runtime::Context&, const SolverJob<double>&);

template <class T>
void find_onsets(runtime::Context& context, const Tables<T>& tables, const OnsetOptions& options,
                 OnsetFigures* figures, T* r) {
  const Index work = tables.n_x * tables.n_y * lesser(tables.n_x, Index(16));
  share_out<double>(context, tables.count, work, [&](Range range, Workshop<double>& shop) {
    for (Index i = range.begin; i < range.end; ++i) {
      shop.table.load(context, tables, i);
      const runtime::FlushSubnormals flush;
      auto finder = shop.make<OnsetWorkspace<SimdTeam<double>>>();
      finder.onset.find(options);
      finder.onset.write_r(r + i * tables.n_x);
      figures[i] = finder.onset.figures;
    }
  });
}

template void find_onsets(runtime::Context&, const Tables<float>&, const OnsetOptions&,
                          OnsetFigures*, float*);
template void find_onsets(runtime::Context&, const Tables<double>&, const OnsetOptions&,
                          OnsetFigures*, double*);

template <class T>
double table_information(runtime::Context& context, const Tables<T>& tables) {
  Workshop<double> shop(context);
  shop.table.load(context, tables, 0);
  return shop.make<Probes<SimdTeam<double>>>(Index(0)).information();
}

template double table_information(runtime::Context&, const Tables<float>&);
template double table_information(runtime::Context&, const Tables<double>&);

}  // namespace ib::IB_ISA
