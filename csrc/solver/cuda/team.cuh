// The GPU's Teams (solver/team.hpp): a ThreadGroup of any size, or one warp, with the heavy steps
// on the tensor cores.
#pragma once

#include "solver/cuda/cluster_sums.cuh"
#include "solver/cuda/device_table.cuh"
#include "solver/cuda/softmax.cuh"
#include "solver/cuda/thread_group.cuh"
#include "solver/team.hpp"

namespace ib::cuda {

// What is the same in every kind of team. Self has rows() and multiply().
template <class Self>
struct Steps {
  template <class T>
  using Table = DeviceTable<T>;

  template <class T>
  static IB_SHARED Index pad(Index n) {
    return round_up(n, kTensorCorePadding);
  }
  template <class V>
  static __device__ __forceinline__ V exp(V value) {
    return elementary::exp(value);
  }
  template <class V>
  static __device__ __forceinline__ V log(V value) {
    return elementary::log(value);
  }
  template <class V>
  static __device__ __forceinline__ V sqrt(V value) {
    return each_entry(value, [](double x) { return ::sqrt(x); });
  }

  // Every warp works these out for itself, so they need no barrier.
  template <class F>
  static __device__ __forceinline__ double short_sum(Index n, const F& f) {
    return WarpLanes().sum_scalar(n, f);
  }
  template <class F>
  static __device__ __forceinline__ double short_max(Index n, const F& f) {
    return WarpLanes().max_scalar(n, f);
  }

  template <class T>
  static __device__ void forward(const Table<T>& table, Index n, Grid<T> a, Grid<T> out) {
    Self::template multiply<T>(a, n, table.by_rows(), table.wide_y, out);
  }

  template <class T>
  static __device__ void backward(const Table<T>& table, Index n, Grid<T> a, Grid<T> out) {
    Self::template multiply<T>(a, n, table.by_columns(), table.wide_x, out);
  }

  // A GPU keeps one copy of the table, so its rough products are the exact ones.
  template <class T>
  static __device__ void rough_forward(const Table<T>& table, Index n, Grid<T> a, Grid<T> out) {
    forward(table, n, a, out);
  }

  template <class T>
  static __device__ void rough_backward(const Table<T>& table, Index n, Grid<T> a, Grid<T> out) {
    backward(table, n, a, out);
  }

  template <class T>
  static __device__ void overlaps(Grid<T> a, Index n, Grid<T> b, Index m, Index depth,
                                  Grid<T> out) {
    Self::template multiply<T>(a, n, ByRows<T>{b, m}, depth, out);
  }

  template <class T>
  __device__ void row_divergences(const Table<T>& table, Span<T> out) const {
    static_cast<const Self&>(*this).rows(
        table.wide_x, table.wide_y, [&](Index x, const auto& lanes) {
          const Span<T> p{table.conditional[x]};
          const double total = lanes.sum(
              table.wide_y, [&](auto y) { return p[y] * log(p[y] * table.inverse_py[y]); });
          if (lanes.rank() == 0) out[x] = T(total);
        });
  }
};

// One warp, for tables so small that choosing how to share out each step would cost more than it.
struct WarpTeam : Steps<WarpTeam>, Loops<WarpTeam, 2> {
  static __device__ int rank() { return threadIdx.x; }
  static __device__ int size() { return kWarp; }
  static __device__ void sync() { __syncwarp(); }
  static __device__ void fence() { sync(); }

  template <class Combine>
  static __device__ __forceinline__ double reduce(double value) {
    sync();
    return warp_reduce(value, Combine());
  }

  template <class F>
  __device__ __forceinline__ void rows(Index n, Index, const F& f) const {
    sync();
    const LanesOf<4, 2> lanes;
#pragma unroll 1
    for (int row = tile_row(); row < int(n); row += kWarp / 4) f(row, lanes);
    sync();
  }

  template <class T, class Right>
  static __device__ __forceinline__ void multiply(Matrix<T> left, Index rows, Right right,
                                                  Index depth, Matrix<T> out) {
    sync();
#pragma unroll 1
    for (int row = 0; row < int(rows); row += 16) {
#pragma unroll 1
      for (int column = 0; column < int(right.count); column += kTensorCorePadding) {
        Tile<T, 1, 1> tile;
        tile.template add<Loading::plain>(left.from(row), rows - row, right, column, 0, depth);
        tile.store(out.from(row, column), rows - row, right.count - column);
      }
    }
    sync();
  }

  __device__ void check() {
    if (++checks_ % 256 == 0 && __any_sync(kAllLanes, ThreadGroup::stopped())) end_thread();
  }

 private:
  unsigned checks_ = 0;
};

struct Team : Steps<Team>, ThreadGroup {
  template <class T>
  static __device__ double sweep(const Table<T>& table, const Sweep<T>& sweep) {
    forward(table, sweep.n, sweep.state, sweep.encoder);
    const double conditional_entropy = encode(table, sweep);
    backward(table, sweep.n, sweep.encoder, sweep.joint);
    return conditional_entropy;
  }

  // So many trials run at once. More would cost memory.
  static constexpr Index kTrialSlots = 5;

  static IB_SHARED Index cluster_sums_size(const Table<double>& table, Index n_clusters) {
    return kTrialSlots * n_clusters * DeviceClusterSums::width(table);
  }

  template <class F>
  __device__ void with_cluster_sums(const Table<double>& table, Index n_trials, Index n_clusters,
                                    Span<double> memory, const F& f) {
    const Grid<double> masses{{memory.data, DeviceClusterSums::width(table)}};
    for (Index first = 0; first < n_trials; first += kTrialSlots) {
      check();
      rows(lesser(n_trials - first, +kTrialSlots), table.wide_y, [&](Index i, const Lanes& lanes) {
        DeviceClusterSums sums{lanes, table, masses.below(i * n_clusters)};
        f(first + i, sums);
      });
    }
  }

  // out = left · right, for `rows` rows, in the largest tiles that keep the warps busy.
  template <class T, class Right>
  static IB_DEVICE_CALL void multiply(Matrix<T> left, Index rows, Right right, Index depth,
                                      Matrix<T> out) {
    const auto busy = [&](int height) {
      const Index tiles = ceil_div(rows, height) * ceil_div(right.count, 32);
      return 2 * tiles * ceil_div(depth, 128) >= size() / kWarp;
    };
    if (right.count <= 16 || !busy(16))
      return multiply_tiles<Tile<T, 1, 1>, Loading::batched>(left, rows, right, depth, out);
    if (rows <= 16 || !busy(32))
      return multiply_tiles<Tile<T, 1, 4>, Loading::batched>(left, rows, right, depth, out);
    with_all_registers(multiply_tiles<Tile<T, 2, 4>, Loading::ahead, T, Right>)(left, rows, right,
                                                                                depth, out);
  }

 private:
  // A small result is shared out by depth as well.
  template <class Shape, Loading kLoading, class T, class Right>
  static IB_DEVICE_CALL void multiply_tiles(Matrix<T> left, Index rows, Right right, Index depth,
                                            Matrix<T> out) {
    sync();
    const unsigned warps = size() / kWarp, wide = unsigned(pad<T>(right.count));
    const unsigned down = ceil_div(rows, Shape::kRows), across = ceil_div(wide, Shape::kColumns);
    const unsigned tiles = down * across, most = unsigned(lesser<Index>(depth / 128, warps));
    const unsigned parts = most > 1 && 2 * tiles <= warps ? lesser(warps / tiles, most) : 1;
    const Index share = parts > 1 ? pad<T>(ceil_div(depth, parts)) : depth;
    // With few tasks, each block takes its turn before any takes a second.
    const unsigned warp =
        tiles * parts < warps ? threadIdx.x / kWarp * blocks() + block() : rank() / kWarp;
    for (unsigned task = warp; task < tiles * parts; task += warps) {
      const unsigned part = parts > 1 ? task / tiles : 0;
      const auto place = tile_place(task - part * tiles, down, across);
      const Index row = Index(place.first) * Shape::kRows;
      const Index column = Index(place.second) * Shape::kColumns;
      Shape tile;
      tile.template add<kLoading>(left.from(row), rows - row, right, column, part * share,
                                  lesser(depth, (part + 1) * share));
      const Matrix<T> to = parts > 1 ? Matrix<T>{partials<T>() + part * rows * wide, wide} : out;
      tile.store(to.from(row, column), rows - row, right.count - column);
    }
    if (parts > 1) return add_partials(parts, rows, wide, out);
    sync();
  }

  // Turns the forward product's sums into q(z|x), and returns H(Z|X). A warp takes eight x.
  template <class T>
  static IB_DEVICE_CALL double encode(const Table<T>& table, const Sweep<T> sweep) {
    const int n = int(sweep.n);
    const T beta = T(sweep.beta);
    const Temperature<T> temperature(sweep.alpha);
    const Matrix<T> log_weight = sweep.state.from(0, table.wide_y);
    double conditional_entropy = 0;
    const Index first =
        Index(threadIdx.x / kWarp * blocks() + block()) * kTensorCorePadding + tile_column();
    for (Index x = first; x < table.wide_x; x += size() / kWarp * kTensorCorePadding) {
      // Takes this lane's clusters four at a time from `load`, through f, to the encoder.
      const auto pass = [&](const auto& load, const auto& f) {
        for (int top = tile_row(); top < n; top += 32) {
          Pack<T, 8> values;
#pragma unroll
          for (int i = 0; i < 4; ++i) {
            const Pair<T> pair =
                top + 8 * i < n ? load(top + 8 * i) : Pair<T>{kPaddingLogit<T>, kPaddingLogit<T>};
            values.at[2 * i] = pair.first, values.at[2 * i + 1] = pair.second;
          }
          f(top, 8, values);
#pragma unroll
          for (int i = 0; i < 4; ++i)
            if (top + 8 * i < n)
              pair_at(&sweep.encoder[top + 8 * i][x]) = {values.at[2 * i], values.at[2 * i + 1]};
        }
      };
      const auto stored = [&](int z) { return pair_at(&sweep.encoder[z][x]); };
      const auto logits = [&](int z) {
        const Pair<T> sums = stored(z);
        return Pair<T>{*log_weight[z] + beta * sums.first, *log_weight[z] + beta * sums.second};
      };
      Softmax<T, 2> softmax(temperature);
      pass(logits, [&](int, int, auto& values) { softmax.see(values); });
      softmax.template weigh<4>([&](const auto& f) { pass(stored, f); });
      pass(stored, [&](int, int, auto& values) { softmax.normalise(values); });
      const Pair<T> px = pair_at(&table.px[x]);
      const T own =
          px.first * softmax.template entropy<4>(0) + px.second * softmax.template entropy<4>(1);
      if (tile_row() > 0) continue;
      pair_at(&sweep.log_partition[x]) = {softmax.log_partition(0), softmax.log_partition(1)};
      conditional_entropy += own;
    }
    return reduce<Sum>(conditional_entropy);
  }
};

// Each index counts the keys before its own: n² steps, but none waits for another.
inline IB_DEVICE_CALL void sort_descending(Team& team, Span<double> key, Index n,
                                           Span<Index> order) {
  team.rows(n, n, [&](Index i, const Lanes& lanes) {
    // NaN sorts last, so that `order` is a permutation whatever the keys.
    const auto at = [&](Index j) { return greater(key[j], -kInfinity); };
    const double own = at(i);
    const double before =
        lanes.sum_scalar(n, [&](Index j) { return at(j) > own || (at(j) == own && j < i); });
    if (lanes.rank() == 0) order[Index(before)] = i;
  });
}

}  // namespace ib::cuda
