// Textbook sweeps held in registers, for few clusters and columns. J(z,y) is the clusters' joint.
//
// A warp takes eight x at a time through product, softmax and product in its registers, where its
// part of J stays until the table ends. Shared memory holds the log-decoders and the warps' parts
// of J, both in the order in which lanes hold a tile: entry (z, y) is with lane (z % 8, y % 8 / 2).
#include "solver/cuda/register_sweeps.hpp"

#include "solver/cuda/launch_plan.cuh"
#include "solver/cuda/paths.cuh"

namespace ib::cuda {
namespace {

// For up to 16 kDown clusters and 8 kAcross columns.
template <class T, int kDown, int kAcross>
class RegisterSweeps {
 public:
  static constexpr int kTile = 16 * kTensorCorePadding, kEntries = kDown * kAcross * kTile;

  // Three sums for each warp, two states, and each warp's J.
  static int shared_bytes(int threads) {
    const int warps = threads / kWarp;
    return 4 * warps * sizeof(double) +
           (2 * (kEntries + 16 * kDown) + warps * kEntries) * sizeof(T);
  }

  // As Clusters::iterate, from the state `first` to that of the last sweep, in `last`.
  static __device__ __forceinline__ Stats iterate(const DeviceTable<T>& table, int n, double beta,
                                                  const SolverOptions& options,
                                                  const Temperature<T>& temperature,
                                                  Matrix<const double> first, Matrix<double> last) {
    RegisterSweeps self(table, n);
    Team team;
    T* const total = Team::workspace().span<T>(kEntries).data;
    __syncthreads();
    self.each_entry([&](int z, int y, T& entry) {
      entry = y == kWeight ? (z < n ? T(first[z][table.n_y]) : kPaddingLogit<T>)
                           : (z < n && y < table.n_y ? T(first[z][y]) : 0);
    });
    __syncthreads();
    const bool pooled = Team::blocks() > 1;
    Stats stats;
    for (double before = kInfinity;; before = stats.objective) {
      if (table.wide_x > 4096 || stats.n_iter % 8 == 0) team.check();
      // Without a tolerance only the last sweep's stats matter.
      const bool measures = options.tolerance > 0 || stats.n_iter + 1 >= options.max_iter;
      // The usual case is compiled by itself: with no branch inside, its steps overlap.
      Sums sums{measures || temperature.hard ? self.encode(T(beta), temperature, measures)
                                             : self.encode(T(beta), temperature.soft(), false)};
      __syncthreads();
      if (pooled) self.pool(total, sums, measures);
      self.decode(pooled ? total : self.parts_, pooled ? 1 : warps(), sums);
      if (measures) {
        sums = self.add_up(sums);
        stats.relevance = sums.relevance;
        stats.count_sweep(n, sums.entropy, sums.conditional_entropy, beta, options.alpha);
        if (stats.ends_textbook(before, options)) break;
      } else {
        ++stats.n_iter;
        __syncthreads();
      }
      T* const spare = self.state_;
      self.state_ = self.next_, self.next_ = spare;
    }
    self.each_entry([&](int z, int y, T& entry) {
      if (z < n && y < table.n_y && Team::block() == 0)
        last[z][y == kWeight ? table.n_y : y] = entry;
    });
    return stats;
  }

 private:
  static constexpr int kWeight = -1;  // the log-weights' column
  using Row = Pack<T, 2 * kAcross>;   // a lane's part of one cluster

  struct Sums {
    double conditional_entropy = 0, entropy = 0, relevance = 0;
  };

  // The four lanes that hold a cluster, as log_decoder's lanes. Their arrays are Rows.
  struct Quad {
    template <class F>
    __device__ __forceinline__ double sum(Index, const F& f) const {
      return warp_reduce<4>(fold_entries(f(PackIndex<2 * kAcross>{0}), Sum()), Sum());
    }
  };

  __device__ __forceinline__ RegisterSweeps(const DeviceTable<T>& table, int n)
      : table_(table), n_(n), wide_y_(int(table.wide_y)) {
    state_ = reinterpret_cast<T*>(shared_memory<double>() + 4 * warps());
    next_ = state_ + kEntries + 16 * kDown;
    parts_ = next_ + kEntries + 16 * kDown;
  }

  static __device__ int warps() { return blockDim.x / kWarp; }
  static __device__ int warp() { return threadIdx.x / kWarp; }
  static __device__ int lane() { return threadIdx.x % kWarp; }

  // Where this lane's pair is in one half of tile (i, j). In a state, a pair is two clusters and
  // the half picks the column; in J, it is two columns and the half picks the cluster.
  __device__ int place(int i, int j, int half) const {
    return (i * kAcross + j) * kTile + half * (kTile / 2) + 2 * lane();
  }

  // Calls f(z, y, entry) on the state, log-weights included.
  template <class F>
  __device__ __forceinline__ void each_entry(const F& f) const {
    for (int run = warp(); run < 2 * kDown; run += warps()) {
      const int z = 8 * run + tile_row();
      for (int k = 0; k < 2 * kAcross; ++k)
        f(z, k / 2 * kTensorCorePadding + tile_column() + k % 2,
          state_[place(run / 2, k / 2, k % 2) + run % 2]);
      if (tile_column() == 0) f(z, kWeight, state_[kEntries + z]);
    }
  }

  template <class F>
  static __device__ __forceinline__ void each_column(const F& f) {
#pragma unroll
    for (int j = 0; j < kAcross; ++j) f(j);
  }

  // Leaves this warp's part of J in shared memory, and returns this thread's part of H(Z|X).
  // In J, columns past the table's end come from whatever follows the row, and decode drops them.
  __device__ __forceinline__ double encode(T beta, const Temperature<T>& temperature,
                                           bool measures) const {
    const Matrix<T> table{table_.conditional.data, wide_y_};
    const Index end = table_.wide_x, step = Team::size() / kWarp * kTensorCorePadding;
    T* const px = table_.px.data + tile_column();
    Tile<T, kDown, kAcross> joint;
    double conditional_entropy = 0;
    // The next rows are on their way while these are worked on.
    Pair<T> rows[kAcross], weights;
    const auto fetch = [&](Index x) {
      T* const row = table[x + tile_row()] + tile_column();
      each_column([&](int j) {
        rows[j] =
            kTensorCorePadding * j < wide_y_ ? pair_at(row + kTensorCorePadding * j) : Pair<T>{};
      });
      weights = pair_at(px + x);
    };
    Index x = Team::rank() / kWarp * kTensorCorePadding;
    if (x < end) fetch(x);
    for (; x < end; x += step) {
      Tile<T, kDown, 1> q;
      q.each_pair([&](int z, int, T& even, T& odd) { even = odd = state_[kEntries + z]; });
      each_column([&](int j) {
        const T row[2] = {beta * rows[j].first, beta * rows[j].second};
#pragma unroll
        for (int i = 0; i < kDown; ++i) {
          const Pair<T> even = pair_at(state_ + place(i, j, 0)),
                        odd = pair_at(state_ + place(i, j, 1));
          warp_product(q.sums[i][0], {even.first, even.second, odd.first, odd.second}, row);
        }
      });
      const Pair<T> p = weights;
      if (x + step < end) fetch(x + step);

      Softmax<T, 2> softmax(temperature);
      auto terms = make_pack<4 * kDown>([&](int k) { return q.sums[k / 4][0][k % 4]; });
      softmax.see(terms);
      softmax.template weigh<4>([&](const auto& f) { f(tile_row(), 8, terms); });
      if (measures)
        conditional_entropy +=
            (p.first * softmax.template entropy<4>(0) + p.second * softmax.template entropy<4>(1)) /
            8;

      const T even = p.first * softmax.scale[0], odd = p.second * softmax.scale[1];
      const T* const column = table[x + tile_column()] + tile_row();
      each_column([&](int j) {
        const T pair[2] = {even * column[kTensorCorePadding * j],
                           odd * column[kTensorCorePadding * j + wide_y_]};
#pragma unroll
        for (int i = 0; i < kDown; ++i) {
          const T* const own = terms.at + 4 * i;
          warp_product(joint.sums[i][j], {own[0], own[2], own[1], own[3]}, pair);
        }
      });
    }
    joint.each_pair([&](int z, int y, T first, T second) {
      pair_at(parts_ + warp() * kEntries + place(z / 16, y / kTensorCorePadding, z / 8 % 2)) = {
          first, second};
    });
    return conditional_entropy;
  }

  // Adds up J, into `total`, and H(Z|X) over the blocks of the team.
  __device__ __forceinline__ void pool(T* total, Sums& sums, bool measures) const {
    T* const own = Team::partials<T>() + Team::block() * kEntries;
    for (int at = 2 * threadIdx.x; at < kEntries; at += 2 * blockDim.x) {
      Pack<T, 2> sum{};
#pragma unroll 2
      for (int other = 0; other < warps(); ++other)
        sum += PackIndex<2>{at}.in(parts_ + other * kEntries);
      PackIndex<2>{at}.in(own) = sum;
    }
    if (measures)
      sums.conditional_entropy = Team::reduce<Sum>(sums.conditional_entropy) / blockDim.x;
    Team::add_partials<T>(Team::blocks(), 1, kEntries, {total, 0});
  }

  // From the `count` parts of J to the next state.
  __device__ __forceinline__ void decode(T* parts, int count, Sums& sums) const {
    // The Row of load(j), with zeros past the table's end.
    const auto gather = [&](const auto& load) {
      Row row;
      each_column([&](int j) {
        const Pair<T> pair = kTensorCorePadding * j < wide_y_ ? load(j) : Pair<T>{};
        row.at[2 * j] = pair.first, row.at[2 * j + 1] = pair.second;
      });
      return row;
    };
    Row inverse_py = gather(
        [&](int j) { return pair_at(&table_.inverse_py[kTensorCorePadding * j + tile_column()]); });
    Margins<T> margins;
    margins.inverse_py = {inverse_py.at};
#pragma unroll 1
    for (int run = warp(); run < 2 * kDown; run += warps()) {
      Row row{}, out;
#pragma unroll 2
      for (int part = 0; part < count; ++part)
        row += gather(
            [&](int j) { return pair_at(parts + part * kEntries + place(run / 2, j, run % 2)); });
      Quad quad;
      const double weight = quad.sum(0, [&](auto) { return row; });
      const double relevance = log_decoder<Team, false>(quad, margins, {row.at}, weight, {out.at});
      const double log_weight = log_weight_of<Team, T, false>(weight);
      const int z = 8 * run + tile_row();
      each_column([&](int j) {
        next_[place(run / 2, j, 0) + run % 2] =
            kTensorCorePadding * j < wide_y_ ? out.at[2 * j] : 0;
        next_[place(run / 2, j, 1) + run % 2] =
            kTensorCorePadding * j < wide_y_ ? out.at[2 * j + 1] : 0;
      });
      if (tile_column() == 0) next_[kEntries + z] = z < n_ ? T(log_weight) : kPaddingLogit<T>;
      sums.entropy -= weight > kNegligible<T> ? weight * log_weight : 0;
      sums.relevance += relevance;
    }
  }

  // Over the block; also a barrier.
  __device__ __forceinline__ Sums add_up(Sums sums) const {
    Sums* const each_warp = shared_memory<Sums>();
    sums = {warp_reduce(sums.conditional_entropy, Sum()),
            warp_reduce<kWarp, 4>(sums.entropy, Sum()),
            warp_reduce<kWarp, 4>(sums.relevance, Sum())};
    if (lane() == 0) each_warp[warp()] = sums;
    __syncthreads();
    sums = {};
    for (int other = 0; other < warps(); ++other) {
      sums.conditional_entropy += each_warp[other].conditional_entropy;
      sums.entropy += each_warp[other].entropy;
      sums.relevance += each_warp[other].relevance;
    }
    return sums;
  }

  const DeviceTable<T>& table_;
  int n_, wide_y_;
  T *state_, *next_, *parts_;
};

template <class T>
struct RegisterJob : SolverJob<T> {
  int n;
  const double* first;
  Temperature<T> temperature;
};

template <class T, int kDown, int kAcross, int kTogether>
__global__ void __launch_bounds__(kMostThreads, kTogether)
    run_in_registers(LaunchPlan plan, const __grid_constant__ RegisterJob<T> job) {
  Team::initialise(plan);
  Team().take_tasks(job.n_paths, [&](Index point) {
    const Index index = job.paths[point].table, width = job.tables.n_y + 1;
    const DeviceTable<T> table(job.tables, index);
    const Stats stats = RegisterSweeps<T, kDown, kAcross>::iterate(
        table, job.n, job.betas[point], job.options, job.temperature,
        {job.first + index * job.n * width, width}, {job.states + point * job.n * width, width});
    if (Team::rank() == 0) report(job, point, stats, job.n, point * job.n);
  });
}

template <int kDown, int kAcross, class T>
void run_shape(const Call& call, const RegisterJob<T>& job) {
  using Sweeps = RegisterSweeps<T, kDown, kAcross>;
  constexpr int kTogether =
      kDown * kAcross <= 2 ? 2 : 1;  // the least shape needs half the registers
  Workload work = workload(job.tables, job.n_paths, job.n, Sweeps::kEntries * sizeof(T));
  work.resident_threads = kTogether * kMostThreads;
  work.stage_bytes = Sweeps::shared_bytes;
  run_teams(call, run_in_registers<T, kDown, kAcross, kTogether>, work, job);
}

}  // namespace

template <class T>
void iterate_in_registers(const Call& call, const SolverJob<T>& given, Index n,
                          const double* first) {
  const RegisterJob<T> job{given, int(n), first, Temperature<T>(given.options.alpha)};
  const Index n_y = job.tables.n_y;
  if (n > 32) return n_y > 24 ? run_shape<4, 4>(call, job) : run_shape<4, 3>(call, job);
  if (n > 16) return n_y > 32 ? run_shape<2, 8>(call, job) : run_shape<2, 4>(call, job);
  if (n_y > 32) return run_shape<1, 8>(call, job);
  return n_y > 16 ? run_shape<1, 4>(call, job) : run_shape<1, 2>(call, job);
}

template void iterate_in_registers(const Call&, const SolverJob<float>&, Index, const double*);
template void iterate_in_registers(const Call&, const SolverJob<double>&, Index, const double*);

}  // namespace ib::cuda
