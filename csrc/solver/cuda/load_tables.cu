// Checks and normalises joint tables, one team for each.
#include "solver/cuda/launch_plan.cuh"

namespace ib::cuda {
namespace {

template <class In, class T>
struct LoadingJob {
  const In* counts;
  Tables<T> tables;
};

// From an array of n counts that is neither aligned nor padded.
template <class In>
__device__ Pack<double, kPack> read(const In* counts, Index n, PackIndex<kPack> at) {
  return make_pack<kPack>(
      [&](int i) { return at.first + i < n ? double(counts[at.first + i]) : 0.0; });
}

template <class In, class T>
__global__ void __launch_bounds__(kMostThreads, 1) load(LaunchPlan plan, LoadingJob<In, T> job) {
  Team::initialise(plan);
  Team team;
  team.take_tasks(job.tables.count, [&](Index index) {
    const DeviceTable<T>& table = DeviceTable<T>::open(job.tables, index);
    const Index n_x = table.n_x, n_y = table.n_y;
    const Matrix<const In> counts{job.counts + index * n_x * n_y, n_y};
    const double top = team.max(Team::pad<T>(n_x * n_y), [&](auto i) {
      const auto entries = read(counts.data, n_x * n_y, i);
      return pick(entries >= 0.0, entries, team.zero() + kInfinity);
    });
    if (!(top > 0 && top < kInfinity)) return team.once([] { Team::signals().bad_entries = 1; });

    // Sums overflow on huge counts, and inverses on tiny ones. A power of two scales them exactly.
    const double unit = top > 1e100 ? 0x1p-500 : top < 1e-100 ? 0x1p600 : 1.0;
    Arena arena = Team::workspace();
    const Span<double> mass = arena.span<double>(table.wide_x);
    const Span<T> ones = arena.span<T>(table.wide_x);
    team.rows(n_x, n_y, [&](Index x, const Lanes& lanes) {
      const double sum =
          lanes.sum(table.wide_y, [&](auto y) { return read(counts[x], n_y, y) * unit; });
      if (lanes.rank() == 0) mass[x] = sum;
    });
    const double total = team.sum_scalar(n_x, [&](Index x) { return mass[x]; });
    team.rows(table.wide_x, n_y, [&](Index x, const Lanes& lanes) {
      const bool has_mass = x < n_x && mass[x] / total > kNegligible<T>;
      const double sum = has_mass ? mass[x] : 0;
      lanes.each(table.wide_y, [&](auto y) {
        const auto shares = read(counts[x], has_mass ? n_y : 0, y) * unit / (has_mass ? sum : 1);
        y.in(table.conditional[x]) = make_pack<kPack>([&](int i) { return T(shares.at[i]); });
      });
      if (lanes.rank() == 0) table.px[x] = T(sum / total), ones[x] = 1;
    });
    Team::backward(table, 1, Grid<T>{{ones.data, 0}}, Grid<T>{{table.py.data, 0}});
    team.each_scalar(table.wide_y, [&](Index y) {
      const bool has_mass = table.py[y] > kNegligible<T>;
      table.inverse_py[y] = has_mass ? 1 / table.py[y] : 0;
      if (!has_mass) table.py[y] = 0;
    });
  });
}

}  // namespace

template <class In, class T>
bool load_tables(const Call& call, const In* counts, const Tables<T>& tables) {
  const Index bytes = 2 * round_up(tables.n_x, kTensorCorePadding) * sizeof(double) + 64;
  const Workload work = workload(tables, tables.count, 1, bytes);
  return !run_teams(call, load<In, T>, work, LoadingJob<In, T>{counts, tables}).bad_entries;
}

template bool load_tables(const Call&, const float*, const Tables<float>&);
template bool load_tables(const Call&, const float*, const Tables<double>&);
template bool load_tables(const Call&, const double*, const Tables<double>&);

}  // namespace ib::cuda
