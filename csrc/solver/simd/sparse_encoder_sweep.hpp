// Sweeps that compute only the encoder's support: its entries that are not negligible.
//
// At large β nearly every q(z|x) is far below rounding. A full sweep records the entries that are
// not, with a wide margin, and the sweeps that continue it compute only those.
#pragma once

#include "common/simd/math.hpp"
#include "solver/simd/packed_table.hpp"

namespace ib::IB_ISA {

// Skipping pays below this share of the entries, from this many clusters and columns on.
constexpr double kSupportDensity = 0.22;
constexpr Index kSupportClusters = 24, kSupportColumns = 24;
// An entry is skipped below this share of its cluster's weight, for at most so many sweeps.
constexpr double kSupportCutoff = 1e-22;
constexpr Index kSupportLife = 32;

template <class T>
class SparseEncoderSweep {
 public:
  // From the encoder of a full sweep. False if too many entries count for skipping to pay.
  bool find(const PackedTable<T>& table, const Sweep<T>& sweep, const T* log_weight) {
    const Index n = sweep.n, n_x = table.n_x;
    const Index most = Index(kSupportDensity * double(n * n_x));
    T top = log_weight[0];
    for (Index z = 1; z < n; ++z) top = greater(log_weight[z], top);
    by_cluster_.reserve(most + n_x);
    cluster_start_.reserve(n + 1);
    Index size = cluster_start_[0] = 0;
    for (Index z = 0; z < n; ++z) {
      const T least = T(kSupportCutoff) * exp(log_weight[z] - top) / T(n);
      const T* q = sweep.encoder[z].data;
      for (Index x = 0; x < n_x; ++x) {
        by_cluster_[size] = x;
        size += q[x] > least;
      }
      cluster_start_[z + 1] = size;
      // Give up early if the clusters so far have twice their part of the entries.
      if (size > lesser(most, 2 * most * (z + 8) / n)) return false;
    }
    by_row_.reserve(size);
    row_start_.reserve(n_x + 2);
    count_sort(cluster_start_.data(), by_cluster_.data(), n, row_start_.data(), n_x,
               [&](Index z, Index, Index to) { by_row_[to] = z; });
    for (Index z = 0; z < n; ++z) std::fill_n(sweep.encoder[z].data, n_x, T(0));
    return true;
  }

  // Returns H(Z|X). The encoder's other entries stay zero.
  double sweep(runtime::Context& context, const PackedTable<T>& table, const Sweep<T>& sweep,
               const T* log_weight) {
    const Matrix<T> rows = table.row_major();
    const Index work = 3 * cluster_start_[sweep.n] * table.wide_y;
    const Index parts = task_count(work / tuning::kTaskProducts, kMaxSlabs);
    const Index room = round_up(sweep.n + 4, 64);
    logits_.reserve(parts * room);
    double conditional_entropy[kMaxSlabs];
    runtime::parallel_for(context, parts, [&](Index part, int) {
      const Range range = piece(table.n_x, parts, part);
      double sum = 0;
      for (Index x = range.begin; x < range.end; ++x) {
        sum += table.px[x] *
               encode(sweep, log_weight, x, rows[x], table.wide_y, &logits_[part * room]);
      }
      conditional_entropy[part] = sum;
    });
    runtime::parallel_for(context, parts, [&](Index part, int) {
      const Range range = piece(sweep.n, parts, part);
      for (Index z = range.begin; z < range.end; ++z) {
        Index y = 0;
        for (; y + 8 * kLanes<T> <= table.wide_y; y += 8 * kLanes<T>)
          gather<8>(table, sweep, rows, z, y);
        for (; y < table.wide_y; y += kLanes<T>) gather<1>(table, sweep, rows, z, y);
      }
    });
    for (Index part = 1; part < parts; ++part) conditional_entropy[0] += conditional_entropy[part];
    return conditional_entropy[0];
  }

 private:
  // q(z|x) for one x, and its entropy.
  double encode(const Sweep<T>& sweep, const T* log_weight, Index x, const T* conditional,
                Index width, T* logits) const {
    const Index* clusters = &by_row_[row_start_[x]];
    const Index count = row_start_[x + 1] - row_start_[x];
    T top = -T(kInfinity);
    for (Index first = 0; first < count; first += 4) {
      const T* states[4];
      for (int i = 0; i < 4; ++i)
        states[i] = sweep.state[clusters[lesser(first + i, count - 1)]].data;
      Vector<T> sums[4] = {};
      for (Index y = 0; y < width; y += kLanes<T>) {
        for (int i = 0; i < 4; ++i) sums[i] += load(conditional + y) * load(states[i] + y);
      }
      for (Index i = first; i < lesser(first + 4, count); ++i) {
        logits[i] = log_weight[clusters[i]] + T(sweep.beta) * sum_lanes(sums[i - first]);
        top = greater(logits[i], top);
      }
    }
    for (Index i = count; i < round_up(count, kLanes<T>); ++i) logits[i] = -T(kInfinity);
    Vector<T> totals{}, moments{};
    for (Index i = 0; i < count; i += kLanes<T>) {
      const Vector<T> logit = greater(load(logits + i) - top, splat(T(kMinLogit))),
                      term = exp(logit);
      store(logits + i, term);
      totals += term;
      moments += term * logit;
    }
    const T total = sum_lanes(totals), log_total = log(total);
    for (Index i = 0; i < count; ++i) sweep.encoder[clusters[i]][x] = logits[i] / total;
    sweep.log_partition[x] = top + log_total;
    return log_total - sum_lanes(moments) / total;
  }

  // J(z, y) for `Vectors` vectors of y.
  template <int Vectors>
  IB_INLINE void gather(const PackedTable<T>& table, const Sweep<T>& sweep, Matrix<T> rows, Index z,
                        Index y) const {
    Vector<T> sums[Vectors] = {};
    for (Index at = cluster_start_[z]; at < cluster_start_[z + 1]; ++at) {
      const Index x = by_cluster_[at];
      const T mass = sweep.encoder[z][x] * table.px[x];
      for (int v = 0; v < Vectors; ++v) sums[v] += mass * load(rows[x] + y + v * kLanes<T>);
    }
    for (int v = 0; v < Vectors; ++v) store(&sweep.joint[z][y + v * kLanes<T>], sums[v]);
  }

  runtime::Buffer<Index> cluster_start_, by_cluster_, row_start_, by_row_;
  runtime::Buffer<T> logits_;
};

}  // namespace ib::IB_ISA
