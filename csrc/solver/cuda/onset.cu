// The onset, one team for each table.
#include "solver/cuda/launch_plan.cuh"

namespace ib::cuda {
namespace {

constexpr Index kMostForOneWarp = 24;  // rows and columns
constexpr int kWarpsTogether = 16;     // on a multiprocessor

struct OnsetJob {
  Tables<double> tables;
  OnsetOptions options;
  double *stats, *r;
};

template <class OnsetTeam, int kThreads, int kTogether>
__global__ void __launch_bounds__(kThreads, kTogether)
    run_onsets(LaunchPlan plan, const __grid_constant__ OnsetJob job) {
  ThreadGroup::initialise(plan);
  OnsetTeam team;
  ThreadGroup().take_tasks(job.tables.count, [&](Index index) {
    Arena arena = ThreadGroup::workspace();
    OnsetWorkspace<OnsetTeam> finder(team, DeviceTable<double>::open(job.tables, index), arena);
    finder.onset.find(job.options);
    finder.onset.write_r(job.r + index * job.tables.n_x);
    if (team.rank() == 0) finder.onset.stats.write(job.stats + index * kOnsetStatsColumns);
  });
}

}  // namespace

void find_onsets(const Call& call, const Tables<double>& tables, const OnsetOptions& options,
                 double* stats, double* r) {
  const Index candidates = lesser<Index>(tables.n_x, kUsualClusters),
              bytes = measure<OnsetWorkspace<Team>>(tables);
  Workload work = workload(tables, tables.count, candidates, bytes);
  const OnsetJob job{tables, options, stats, r};
  if (call.threads || greater(tables.n_x, tables.n_y) > kMostForOneWarp) {
    run_teams(call, run_onsets<Team, kMostThreads, 1>, work, job);
  } else {
    work.most_threads = kWarp, work.resident_threads = kWarp * kWarpsTogether;
    run_teams(call, run_onsets<WarpTeam, kWarp, kWarpsTogether>, work, job);
  }
}

}  // namespace ib::cuda
