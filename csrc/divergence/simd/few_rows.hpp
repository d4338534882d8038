// KL divergences where each side has too few rows to fill a matrix product's lanes.
//
// A strip of columns from several tables of the stack is laid end to end, so that the logarithms
// fill their lanes whatever the length of a row. Each result is Σ p (ln p − ln q).
#pragma once

#include "divergence/cpu/kl_matrix.hpp"
#include "divergence/simd/log_probabilities.hpp"

namespace ib::IB_ISA {

// The most rows in p and q together that take this route. Twice as many do if the rows are long.
constexpr Index kFewRows = 8;

template <class T>
class FewDivergences {
 public:
  static bool suits(const DivergenceJob<T>& job) {
    return job.n + job.m <= (job.k < kStrip ? kFewRows : 2 * kFewRows);
  }

  FewDivergences(runtime::Context& context, const DivergenceJob<T>& job)
      : context_(context),
        job_(job),
        rows_(job.n + job.m),
        strip_(lesser(job.k, kStrip)),
        strips_(ceil_div(job.k, strip_)),
        together_(strips_ > 1 ? 1 : greater(kStrip / (rows_ * strip_), Index(1))) {}

  void run() {
    const Index pairs = job_.n * job_.m;
    if (strips_ > 1) {
      totals_.reserve(job_.batch * rows_);
      partial_.reserve(job_.batch * strips_ * pairs);
      runtime::parallel_for(context_, job_.batch * rows_, [&](Index i, int) {
        totals_[i] = T(checked_row(row(i / rows_, i % rows_), job_.k).sum);
      });
    }
    const Index units = ceil_div(job_.batch, together_) * strips_;
    const Index work = job_.batch * rows_ * (job_.k + kRowOverhead) / (2 * tuning::kTaskLogs);
    const Index parts = task_count(work, lesser(units, kMostTasks));
    runtime::parallel_for(context_, parts, [&](Index part, int) {
      const Range range = piece(units, parts, part);
      for (Index unit = range.begin; unit < range.end; ++unit) {
        const Index first = unit / strips_ * together_;
        block({first, lesser(first + together_, job_.batch)}, unit % strips_);
      }
    });
    for (Index i = 0; strips_ > 1 && i < job_.batch * pairs; ++i) {
      job_.out[i] = greater(T(sum_and_min(&partial_[i * strips_], strips_).sum), T(0));
    }
  }

 private:
  static constexpr Index kStrip = 256, kRoom = 2 * kFewRows * kStrip + kLanes<T>;
  static constexpr Index kRowOverhead = 8, kMostTasks = 1024;
  using V = Vector<T>;

  // The rows of p, and then those of q.
  const T* row(Index table, Index i) const {
    return i < job_.n ? job_.p + (table * job_.n + i) * job_.k
                      : job_.q + (table * job_.m + i - job_.n) * job_.k;
  }

  // Computes one strip of columns of these tables, into `out` or, of several strips, `partial_`.
  void block(Range tables, Index strip) const {
    T probs[kRoom], logs[kRoom];
    const Index left = strip * strip_, length = lesser(strip_, job_.k - left);
    Index size = 0;
    for (Index b = tables.begin; b < tables.end; ++b) {
      for (Index i = 0; i < rows_; ++i, size += length) {
        const T* from = row(b, i) + left;
        const T total = strips_ > 1 ? totals_[b * rows_ + i] : T(checked_row(from, length).sum);
        Index c = 0;
        for (; c + kLanes<T> <= length; c += kLanes<T>) {
          store(probs + size + c, load(from + c));
          store(logs + size + c, splat(total));
        }
        store(logs + size + c, splat(total));
        for (; c < length; ++c) probs[size + c] = from[c];
      }
    }
    store(probs + size, splat(T(1)));  // fills the last vector
    store(logs + size, splat(T(1)));
    take_logarithms(probs, logs, size);
    for (Index b = tables.begin, at = 0; b < tables.end; ++b, at += rows_ * length) {
      for (Index i = 0; i < job_.n; ++i) {
        for (Index j = 0; j < job_.m; ++j) {
          const Index p = at + i * length, q = at + (job_.n + j) * length;
          const T sum = divergence(probs + p, logs + p, logs + q, length);
          const Index cell = (b * job_.n + i) * job_.m + j;
          if (strips_ > 1) {
            partial_[cell * strips_ + strip] = sum;
          } else {
            job_.out[cell] = greater(sum, T(0));
          }
        }
      }
    }
  }

  // Replaces counts and their totals by probabilities and their logarithms, in place. A positive
  // count keeps a positive probability, and ln 0 is −∞.
  static void take_logarithms(T* probs, T* logs, Index size) {
    V tiny{};
    for (Index c = 0; c < size; c += kLanes<T>) {
      const V value = load(probs + c);
      const auto is_tiny = (value > 0) & (value * (1 / kTiny<T>) < 2 * load(logs + c));
      tiny += is_tiny ? splat(T(1)) : V{};
    }
    const bool has_tiny = sum_lanes(tiny) > 0;
    for (Index c = 0; c < size; c += kLanes<T>) {
      const V value = load(probs + c), total = load(logs + c), prob = value / total;
      const V found = has_tiny ? log_probability<T>(value, total, full_log<T>(total)) : log(prob);
      const auto underflowed = (value > 0) & (prob == 0);
      store(probs + c, underflowed ? splat(kLeast) : prob);
      store(logs + c, value > 0 ? found : splat(-T(kInfinity)));
    }
  }

  static IB_INLINE T divergence(const T* p, const T* log_p, const T* log_q, Index length) {
    V sums{}, lane{};
    for (int i = 0; i < kLanes<T>; ++i) lane[i] = T(i);
    for (Index c = 0; c < length; c += kLanes<T>) {
      const V prob = lane < T(length - c) ? load(p + c) : V{};
      sums += prob > 0 ? prob * (load(log_p + c) - load(log_q + c)) : V{};
    }
    return sum_lanes(sums);
  }

  static constexpr T kLeast = sizeof(T) == 8 ? T(__DBL_DENORM_MIN__) : T(__FLT_DENORM_MIN__);

  runtime::Context& context_;
  const DivergenceJob<T>& job_;
  Index rows_, strip_, strips_;  // rows of p and q, columns in a strip, and strips in a row
  Index together_;               // tables in one block
  runtime::Buffer<T> totals_;
  runtime::Buffer<double> partial_;
};

}  // namespace ib::IB_ISA
