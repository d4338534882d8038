// The steps of a textbook sweep that lie between the caller's two matrix products.
#include "common/cuda/launch.cuh"
#include "solver/cuda/team.cuh"

namespace ib::cuda {
namespace {

constexpr int kThreads = 256, kWarps = kThreads / kWarp;
constexpr int kStatsThreads = 1024;
constexpr Index kMostStagedBytes = 64 << 10;

template <class T>
IB_SHARED Index count_problems(const MatmulSweep<T>& sweep) {
  return sweep.tables.count * sweep.n_betas;
}

template <class T>
__device__ T* log_weights(const MatmulSweep<T>& sweep, T* state) {
  return state + count_problems(sweep) * sweep.n * round_up(sweep.tables.n_y, kTensorCorePadding);
}

template <class T>
__device__ double& ended(const MatmulSweep<T>& sweep, Index problem) {
  return sweep.stats[problem * (kStatsColumns + 1) + kStatsColumns];
}

// A warp takes one x of one problem. Staged in shared memory, it is read and written only once.
template <class T, bool kStaged>
__global__ void __launch_bounds__(kThreads)
    encode(const __grid_constant__ MatmulSweep<T> sweep, const Temperature<T> temperature) {
  const int n = int(sweep.n), lane = threadIdx.x % kWarp, warp = threadIdx.x / kWarp;
  const Index wide_x = round_up(sweep.tables.n_x, kTensorCorePadding),
              row = Index(blockIdx.x) * kWarps + warp;
  const Index line = row / sweep.n_betas, table = line / wide_x, x = line - table * wide_x;
  const Index problem = table * sweep.n_betas + (row - line * sweep.n_betas);
  T* const q = sweep.encoder + row * n;
  T* const logits = kStaged ? shared_memory<T>() + warp * n : q;
  const T* const log_weight = log_weights(sweep, sweep.state) + problem * n;
  const T beta = T(sweep.betas[problem]);
  // Takes this lane's clusters four at a time from `load`, through f, to `out`.
  const auto pass = [&](const auto& load, const auto& f, T* out) {
    for (int z = lane; z < n; z += 4 * kWarp) {
      auto values = make_pack<4>(
          [&](int i) { return z + i * kWarp < n ? load(z + i * kWarp) : kPaddingLogit<T>; });
      f(z, kWarp, values);
#pragma unroll
      for (int i = 0; i < 4; ++i)
        if (z + i * kWarp < n) out[z + i * kWarp] = values.at[i];
    }
  };
  const auto stored = [&](int z) { return logits[z]; };
  Softmax<T, 1> softmax(temperature);
  pass([&](int z) { return log_weight[z] + beta * q[z]; },
       [&](int, int, auto& values) { softmax.see(values); }, logits);
  softmax.template weigh<1>([&](const auto& f) { pass(stored, f, logits); });
  pass(
      stored, [&](int, int, auto& values) { softmax.normalise(values); }, q);
  const T entropy = softmax.template entropy<1>(0);
  if (lane == 0)
    sweep.conditional_entropy[problem * wide_x + x] =
        DeviceTable<T>(sweep.tables, table).px[x] * entropy;
}

// A warp takes one cluster.
template <class T>
__global__ void __launch_bounds__(kThreads) decode(const __grid_constant__ MatmulSweep<T> sweep) {
  const Index cluster = Index(blockIdx.x) * kWarps + threadIdx.x / kWarp,
              problem = cluster / sweep.n;
  if (problem >= count_problems(sweep) || ended(sweep, problem)) return;
  const DeviceTable<T> table(sweep.tables, problem / sweep.n_betas);
  const Span<T> row{sweep.joint + cluster * table.wide_y}, out{sweep.next + cluster * table.wide_y};
  const LanesOf<kWarp, 16 / sizeof(T)> lanes;
  const double total = lanes.sum(table.wide_y, [&](auto y) { return row[y]; });
  const double relevance = log_decoder<Team, false>(lanes, table, row, total, out);
  if (lanes.rank() > 0) return;
  log_weights(sweep, sweep.next)[cluster] = T(log_weight_of<Team, T, false>(total));
  pair_at(sweep.cluster_sums + 2 * cluster) = {total, relevance};
}

// A block takes one problem.
template <class T>
__global__ void __launch_bounds__(kStatsThreads)
    update_stats(const __grid_constant__ MatmulSweep<T> sweep) {
  const Index problem = blockIdx.x, n = sweep.n, first = problem * n;
  if (ended(sweep, problem)) return;
  const DeviceTable<T> table(sweep.tables, 0);
  double* const row = sweep.stats + problem * (kStatsColumns + 1);
  Stats stats = Stats::read(row);
  const double before = stats.n_iter ? stats.objective : kInfinity;
  const Lanes lanes(blockDim.x);
  const double* const sums = sweep.cluster_sums + 2 * first;
  T* const log_weight = log_weights(sweep, sweep.next) + first;
  const double conditional_entropy = lanes.sum_scalar(
      table.wide_x, [&](Index x) { return sweep.conditional_entropy[problem * table.wide_x + x]; });
  const double entropy = -lanes.sum_scalar(
      n, [&](Index z) { return sums[2 * z] > kNegligible<T> ? sums[2 * z] * log_weight[z] : 0.0; });
  stats.relevance = lanes.sum_scalar(n, [&](Index z) { return sums[2 * z + 1]; });
  stats.count_sweep(n, entropy, conditional_entropy, sweep.betas[problem], sweep.options.alpha);
  const bool ends = stats.ends_textbook(before, sweep.options);
  if (threadIdx.x == 0) stats.write(row, n), ended(sweep, problem) = ends;
  // While other problems go on, later sweeps of this one must repeat its last.
  if (!ends || stats.n_iter >= sweep.options.max_iter) return;
  const Index offset = first * table.wide_y;
  lanes.each_scalar(n * table.wide_y,
                    [&](Index i) { sweep.next[offset + i] = sweep.state[offset + i]; });
  lanes.each_scalar(n,
                    [&](Index z) { log_weight[z] = log_weights(sweep, sweep.state)[first + z]; });
}

__global__ void draw(double* out, Index size, std::uint64_t seed) {
  const Index i = Index(blockIdx.x) * kThreads + threadIdx.x;
  if (i < size) out[i] = random_unit(seed, i);
}

}  // namespace

template <class T>
void matmul_encode(Stream stream, const MatmulSweep<T>& sweep) {
  static_assert(kTensorCorePadding % kWarps == 0);
  const auto blocks =
      unsigned(count_problems(sweep) * round_up(sweep.tables.n_x, kTensorCorePadding) / kWarps);
  const Index bytes = kWarps * sweep.n * sizeof(T);
  const Temperature<T> temperature(sweep.options.alpha);
  if (bytes > kMostStagedBytes)
    return launch(stream, encode<T, false>, {blocks, kThreads}, sweep, temperature);
  launch(stream, encode<T, true>, {blocks, kThreads, bytes}, sweep, temperature);
}

template <class T>
void matmul_decode(Stream stream, const MatmulSweep<T>& sweep, bool counts) {
  const Index problems = count_problems(sweep);
  launch(stream, decode<T>, {unsigned(ceil_div(problems * sweep.n, kWarps)), kThreads}, sweep);
  const int threads = sweep.tables.n_x > 2048 ? kStatsThreads : kThreads;
  if (counts) launch(stream, update_stats<T>, {unsigned(problems), threads}, sweep);
}

void draw_encoder(Stream stream, double* out, Index size, std::uint64_t seed) {
  launch(stream, draw, {unsigned(ceil_div(size, kThreads)), kThreads}, out, size, seed);
}

template void matmul_encode(Stream, const MatmulSweep<float>&);
template void matmul_encode(Stream, const MatmulSweep<double>&);
template void matmul_decode(Stream, const MatmulSweep<float>&, bool);
template void matmul_decode(Stream, const MatmulSweep<double>&, bool);

}  // namespace ib::cuda
