// The CPU's Team (solver/team.hpp). One thread runs the solver's control flow, `rows` and the
// matrix products are shared out over the thread pool, and `lanes` are the lanes of a SIMD vector.
#pragma once

#include "solver/simd/cluster_sums.hpp"
#include "solver/simd/lanes.hpp"
#include "solver/simd/rough_products.hpp"
#include "solver/simd/softmax.hpp"
#include "solver/simd/sparse_encoder_sweep.hpp"

namespace ib::IB_ISA {

template <class T>
class SimdTeam : public SimdLanes<T> {
 public:
  template <class U>
  using Table = PackedTable<U>;

  explicit SimdTeam(runtime::Context& context)
      : context_(context), products_(context), rough_products_(context) {}

  bool reports_sweeps = false;  // whether each sweep counts as progress

  template <class U>
  static Index pad(Index n) {
    return round_up(n, kLanes<U>);
  }
  template <class V>
  static IB_INLINE V exp(V x) {
    return IB_ISA::exp(x);
  }
  template <class V>
  static IB_INLINE V log(V x) {
    return IB_ISA::log(x);
  }
  static IB_INLINE double sqrt(double x) { return __builtin_sqrt(x); }
  static IB_INLINE Vector<double> sqrt(Vector<double> x) {
    for (int lane = 0; lane < kLanes<double>; ++lane) x[lane] = __builtin_sqrt(x[lane]);
    return x;
  }

  // Reading the clock would be a tenth of a tiny sweep; large ones are checked between tasks.
  void check() {
    if (++checks_ % 64 == 0) context_.check();
  }

  template <class F>
  static IB_INLINE double short_sum(Index n, const F& f) {
    double total = 0;
    for (Index i = 0; i < n; ++i) total += f(i);
    return total;
  }
  template <class F>
  static IB_INLINE double short_max(Index n, const F& f) {
    double top = -kInfinity;
    for (Index i = 0; i < n; ++i) top = greater<double>(f(i), top);
    return top;
  }

  template <class F>
  IB_INLINE void rows(Index n, Index cost, const F& f) {
    for_each_row<T>(context_, n, cost, f);
  }

  void forward(const Table<T>& table, Index n, Grid<T> a, Grid<T> out) {
    products_.forward(table, n, a, out);
  }
  void backward(const Table<T>& table, Index n, Grid<T> a, Grid<T> out) {
    products_.backward(table, n, a, out);
  }

  void rough_forward(const Table<T>& table, Index n, Grid<T> a, Grid<T> out) {
    if (!rough_products_.suit(table)) return forward(table, n, a, out);
    rough_products_.forward(n, a, out);
  }
  void rough_backward(const Table<T>& table, Index n, Grid<T> a, Grid<T> out) {
    if (!rough_products_.suit(table)) return backward(table, n, a, out);
    rough_products_.backward(n, a, out);
  }

  double sweep(const Table<T>& table, const Sweep<T>& sweep) {
    if (reports_sweeps) context_.advance(1);
    const Index n = sweep.n;
    T* const log_weight = log_weights_.reserve(n);
    for (Index z = 0; z < n; ++z) log_weight[z] = sweep.state[z][table.wide_y];
    const bool eligible = sweep.continues && sweep.alpha == 1 && !table.sparse &&
                          n >= kSupportClusters && table.n_y >= kSupportColumns;
    since_support_ = eligible ? (since_support_ + 1) % kSupportLife : 0;
    if (since_support_ == 1) has_support_ = support_.find(table, sweep, log_weight);
    if (since_support_ > 0 && has_support_)
      return support_.sweep(context_, table, sweep, log_weight);

    const auto encode = [&](Range rows) {
      if (!table.sparse) {
        multiply<T>(sweep.state, n, table.conditional, {0, table.n_y}, rows, sweep.encoder, false);
      }
      return softmax(sweep, log_weight, table.px.data, rows);
    };
    Index parts = table.sparse ? 1 : count_slabs(table, n);
    if (parts > 1) {
      // A tall table: each block of rows goes through all three steps while it is in cache.
      entropy_parts_.reserve(parts);
      products_.sum_over_slabs(
          table, n, parts, sweep.joint, [&](Index slab, Range rows, Matrix<T> partial) {
            double conditional_entropy = 0;
            for (Index x = rows.begin; x < rows.end; x += kBlockRows) {
              const Index end = lesser(x + kBlockRows, rows.end);
              conditional_entropy += encode({x, end});
              multiply<T>(sweep.encoder, n, table.joint, {x, lesser(end, table.n_x)},
                          {0, table.wide_y}, partial, x > rows.begin);
              if (n * table.n_y > tuning::kTaskProducts) context_.check();
            }
            entropy_parts_[slab] = conditional_entropy;
          });
    } else {
      if (table.sparse) forward(table, n, sweep.state, sweep.encoder);
      const Index blocks = round_up(ceil_div(table.wide_x, kBlockRows), 2);
      parts =
          task_count(lesser(blocks, encoding_tasks(table, n)), table.wide_x / Panels<T>::kWidth);
      entropy_parts_.reserve(parts);
      runtime::parallel_for(context_, parts, [&](Index part, int) {
        entropy_parts_[part] = encode(piece(table.wide_x, parts, part, Panels<T>::kWidth));
      });
      backward(table, n, sweep.encoder, sweep.joint);
    }
    double conditional_entropy = 0;
    for (Index part = 0; part < parts; ++part) conditional_entropy += entropy_parts_[part];
    return conditional_entropy;
  }

  void overlaps(Grid<T> a, Index n, Grid<T> b, Index m, Index depth, Grid<T> out) {
    transposed_.shape(depth, pad<T>(m));
    transposed_.fill({0, m}, {0, depth}, m, [&](Index k, Index j) { return b[j][k]; });
    multiply(context_, a, n, transposed_, out);
  }

  void row_divergences(const Table<T>& table, Span<T> out) {
    const auto term = [&](auto p, Index y) { return p * log(p * table.inverse_py[y]); };
    rows(table.wide_x / kLanes<T>, table.entries() / table.n_x * kLanes<T>,
         [&](Index group, auto&) {
           const Index first = group * kLanes<T>;
           Vector<T> sums{};
           if (table.sparse) {
             const Compressed<T>& rows = table.sparse_conditional;
             for (int lane = 0; lane < kLanes<T>; ++lane) {
               for (Index at = rows.start[first + lane]; at < rows.start[first + lane + 1]; ++at) {
                 sums[lane] += term(rows.value[at], rows.position[at]);
               }
             }
           } else {
             for (Index y = 0; y < table.n_y; ++y)
               sums += term(table.conditional.vector(y, first), y);
           }
           store(&out[first], sums);
         });
  }

  // Each trial allocates its own sums, for the clusters that it really has.
  static Index cluster_sums_size(const Table<T>&, Index) { return 0; }

  template <class F>
  void with_cluster_sums(const Table<T>& table, Index n_trials, Index n_clusters, Span<T>,
                         const F& f) {
    const Compressed<T>& table_rows = table.conditional_rows();
    const Index logs = table_rows.start[table.n_x] * n_clusters * n_trials;
    const Index parts = logs < tuning::kTaskLogs ? 1 : n_trials;
    runtime::parallel_for(context_, parts, [&](Index part, int) {
      SimdClusterSums<SimdLanes<T>> sums(context_, table, table_rows, n_clusters);
      const Range trials = piece(n_trials, parts, part);
      for (Index trial = trials.begin; trial < trials.end; ++trial) f(trial, sums);
    });
  }

 private:
  runtime::Context& context_;
  TableProducts<T> products_;
  RoughProducts rough_products_;
  runtime::Buffer<T> log_weights_;
  runtime::Buffer<double> entropy_parts_;
  Panels<T> transposed_;
  SparseEncoderSweep<T> support_;
  Index since_support_ = 0;  // sweeps since the last full one that a support may come from
  bool has_support_ = false;
  unsigned checks_ = 0;
};

}  // namespace ib::IB_ISA
