// The onset, one team for each table.
#include "solver/cuda/launch_plan.cuh"

namespace ib::cuda {
namespace {

constexpr Index kMostForOneWarp = 24;  // rows and columns
constexpr int kWarpsTogether = 16;

struct OnsetJob {
  Tables<double> tables;
  OnsetOptions options;
  double *figures, *r;
};

template <class Finders, int kThreads, int kTogether>
__global__ void __launch_bounds__(kThreads, kTogether)
    run_onsets(Camp camp, const __grid_constant__ OnsetJob job) {
  Crew::assemble(camp);
  Finders team;
  Crew().take_tasks(job.tables.count, [&](Index index) {
    Arena arena = Crew::workspace();
    OnsetWorkspace<Finders> finder(team, DeviceTable<double>::open(job.tables, index), arena);
    finder.onset.find(job.options);
    finder.onset.write_r(job.r + index * job.tables.n_x);
    if (team.rank() == 0) finder.onset.figures.write(job.figures + index * kOnsetFigures);
  });
}

}  // namespace

void find_onsets(const Call& call, const Tables<double>& tables, const OnsetOptions& options,
                 double* figures, double* r) {
  const Index probes = lesser<Index>(tables.n_x, 128),
              bytes = measure<OnsetWorkspace<Team>>(tables);
  Workload work = workload(tables, tables.count, probes, bytes);
  const OnsetJob job{tables, options, figures, r};
  if (call.threads || greater(tables.n_x, tables.n_y) > kMostForOneWarp) {
    run_teams(call, run_onsets<Team, kMostThreads, 1>, work, job);
  } else {
    work.most_threads = kWarp, work.resident_threads = kWarp * kWarpsTogether;
    run_teams(call, run_onsets<WarpTeam, kWarp, kWarpsTogether>, work, job);
  }
}

}  // namespace ib::cuda
