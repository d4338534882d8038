// The kernels of kl_matrix: `prepare` scales the rows and takes logarithms, and `multiply` forms
// the product on the tensor cores. For long rows the framework multiplies, and `finish` follows.
#include "divergence/cuda/kl_matrix.hpp"

#include "common/cuda/lanes.cuh"
#include "common/cuda/launch.cuh"
#include "common/cuda/tensor_core_tile.cuh"

namespace ib::cuda {
namespace {

constexpr int kThreads = 256, kWarps = kThreads / kWarp, kLongRowThreads = 1024;

// The product itself finds infinite divergences: no positive p is taken as less than kLeastMass,
// and that times kLogZero is beyond any finite divergence.
template <class T>
constexpr T kLeastMass = sizeof(T) == 8 ? T(1e-290) : T(1e-30);
template <class T>
constexpr T kLogZero = T(-1e7) / kLeastMass<T>;
constexpr double kInfiniteBelow = -1e6;  // for Σ p ln q

// The job, with the parts of its scratch array.
template <class T>
struct Prepared : DivergenceJob<T> {
  Index depth, p_rows, q_rows;
  T *scaled_p, *log_q, *p_log_p, *bad;

  explicit Prepared(const DivergenceJob<T>& job)
      : DivergenceJob<T>(job),
        depth(round_up(job.k, kTensorCorePadding)),
        p_rows(job.n * job.batch),
        q_rows(job.m * job.batch),
        scaled_p(job.scratch),
        log_q(scaled_p + p_rows * depth),
        p_log_p(log_q + q_rows * depth),
        bad(p_log_p + p_rows) {}
};

template <class T>
__device__ T divergence(T p_log_p, T p_log_q) {
  return p_log_q < T(kInfiniteBelow) ? T(kInfinity) : greater(p_log_p - p_log_q, T(0));
}

// Checks a row. Given `out`, writes p and Σ p ln p or, with no `p_log_p`, writes ln q.
template <class T>
__global__ void __launch_bounds__(kLongRowThreads)
    prepare(const T* __restrict__ counts, Index rows, Index k, int width, T* __restrict__ out,
            T* p_log_p, T* bad) {
  const Lanes lanes(width);
  const Index row = (Index(blockIdx.x) * blockDim.x + threadIdx.x) >> (__ffs(width) - 1);
  if (row >= rows) return;
  const Index depth = round_up(k, kTensorCorePadding);
  counts += row * k;
  const auto sum = [&](Index n, const auto& f) {
    double total = 0;
#pragma unroll 4
    for (Index i = lanes.rank(); i < n; i += width) total += f(i);
    return T(lanes.total(total));
  };
  const T total = sum(k, [&](Index i) { return counts[i] >= 0 ? counts[i] : T(kInfinity); });
  if (!(total > 0 && total < T(kInfinity))) {
    if (lanes.rank() == 0) *bad = 1;
    return;
  }
  if (!out) return;
  const T row_sum = sum(depth, [&](Index i) {
    const T count = i < k ? counts[i] : 0, prob = count / total;
    const bool tiny = prob < kLeastMass<T>;
    const T logarithm = !tiny ? log(prob) : count > 0 ? log(count) - log(total) : kLogZero<T>;
    out[row * depth + i] = !p_log_p ? logarithm : tiny && count > 0 ? kLeastMass<T> : prob;
    return prob * logarithm;
  });
  if (p_log_p && lanes.rank() == 0) p_log_p[row] = row_sum;
}

// Each warp computes one tile of the result.
template <class T, class Tile>
__global__ void __launch_bounds__(kThreads, 2)
    multiply(const __grid_constant__ Prepared<T> job, unsigned down, unsigned across) {
  const Index task = Index(blockIdx.x) * kWarps + threadIdx.x / kWarp, tiles = Index(down) * across;
  const Index b = job.batch > 1 || task >= tiles ? task / tiles : 0;
  if (b >= job.batch) return;
  const auto place = tile_place(unsigned(task - b * tiles), down, across);
  const Index row = Index(place.first) * Tile::kRows, column = Index(place.second) * Tile::kColumns;
  const Index first = b * job.n + row, rows = job.n - row, columns = job.m - column;
  const ByRows<T> right{{job.log_q + b * job.m * job.depth, job.depth}, job.m};
  Tile tile;
  tile.template add<Loading::plain>(Matrix<T>{job.scaled_p, job.depth}.from(first), rows, right,
                                    column, 0, job.depth);
  // Every load comes before the first store, which would otherwise hold up the rest.
  tile.each_pair([&](int i, int, T& left, T& next) {
    const T p_log_p = job.p_log_p[first + lesser<Index>(i, rows - 1)];
    left = divergence(p_log_p, left);
    next = divergence(p_log_p, next);
  });
  const Matrix<T> out = Matrix<T>{job.out, job.m}.from(b * job.n + row, column);
  tile.each_pair([&](int i, int j, T left, T next) {
    if (i >= rows || j >= columns) return;
    if (job.m % 2 == 0) {
      pair_at(out[i] + j) = {left, next};
    } else {
      out[i][j] = left;
      if (j + 1 < columns) out[i][j + 1] = next;
    }
  });
}

constexpr int kRun = 8 * kWarp;

// Turns the framework's product into divergences. Each warp takes kRun entries of one row.
template <class T>
__global__ void __launch_bounds__(kThreads) finish(const __grid_constant__ Prepared<T> job) {
  const Index task = Index(blockIdx.x) * kWarps + threadIdx.x / kWarp, runs = ceil_div(job.m, kRun);
  const Index row = task / runs, first = (task - row * runs) * kRun + threadIdx.x % kWarp;
  if (row >= job.batch * job.n) return;
  const T p_log_p = job.p_log_p[row];
  T* const out = job.out + row * job.m + first;
  T p_log_q[kRun / kWarp];
#pragma unroll
  for (int i = 0; i < kRun / kWarp; ++i)
    p_log_q[i] = first + i * kWarp < job.m ? out[i * kWarp] : 0;
#pragma unroll
  for (int i = 0; i < kRun / kWarp; ++i)
    if (first + i * kWarp < job.m) out[i * kWarp] = divergence(p_log_p, p_log_q[i]);
}

template <class Tile, class T>
void launch_product(Stream stream, const Prepared<T>& job) {
  const Index down = ceil_div(job.n, Tile::kRows), across = ceil_div(job.m, Tile::kColumns);
  const auto blocks = unsigned(ceil_div(job.batch * down * across, kWarps));
  launch(stream, multiply<T, Tile>, {blocks, kThreads}, job, unsigned(down), unsigned(across));
}

template <class T>
void launch_prepare(Stream stream, const T* counts, Index rows, Index k, T* out, T* p_log_p,
                    T* bad) {
  // The threads that share a row: more for longer rows.
  const int width = k > 16384  ? kLongRowThreads
                    : k > 4096 ? kThreads
                    : k > 64   ? kWarp
                    : k > 24   ? 8
                               : 4;
  const int threads = greater(width, kThreads);
  launch(stream, prepare<T>, {unsigned(ceil_div(rows * width, threads)), threads}, counts, rows, k,
         width, out, p_log_p, bad);
}

template <class T>
bool stayed_zero(Stream stream, const T* flag) {
  T value = 0;
  copy_and_wait(stream, &value, flag, sizeof value);
  return value == 0;
}

}  // namespace

bool are_distributions(Stream stream, const double* counts, Index rows, Index k, double* flag) {
  fill_zero(stream, flag, 1);
  launch_prepare<double>(stream, counts, rows, k, /*out=*/nullptr, /*p_log_p=*/nullptr, flag);
  return stayed_zero(stream, flag);
}

template <class T>
void prepare_divergences(Stream stream, const DivergenceJob<T>& given) {
  const Prepared<T> job(given);
  fill_zero(stream, job.bad, 1);
  launch_prepare<T>(stream, job.p, job.p_rows, job.k, job.scaled_p, job.p_log_p, job.bad);
  launch_prepare<T>(stream, job.q, job.q_rows, job.k, job.log_q, /*p_log_p=*/nullptr, job.bad);
}

template <class T>
bool finish_divergences(Stream stream, const DivergenceJob<T>& given, bool multiplied) {
  const Prepared<T> job(given);
  if (multiplied) {
    const Index runs = job.batch * job.n * ceil_div(job.m, kRun);
    launch(stream, finish<T>, {unsigned(ceil_div(runs, kWarps)), kThreads}, job);
  } else if (job.m <= 2 * Tile<T, 2, 1>::kColumns) {
    launch_product<Tile<T, 2, 1>>(stream, job);
  } else {
    launch_product<Tile<T, 2, 4>>(stream, job);
  }
  return stayed_zero(stream, job.bad);
}

template void prepare_divergences(Stream, const DivergenceJob<float>&);
template void prepare_divergences(Stream, const DivergenceJob<double>&);
template bool finish_divergences(Stream, const DivergenceJob<float>&, bool);
template bool finish_divergences(Stream, const DivergenceJob<double>&, bool);

}  // namespace ib::cuda
