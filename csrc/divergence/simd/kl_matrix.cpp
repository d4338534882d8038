// KL(p ‖ q) = Σ p ln p − Σ p ln q: one matrix product against the packed logarithms of q.
#include "divergence/cpu/kl_matrix.hpp"

#include "divergence/simd/few_rows.hpp"

namespace ib::IB_ISA {
namespace {

// Rough costs in multiply-adds, which only decide how the work is cut into tasks.
constexpr Index kLogCost = 16, kRowOverhead = 8, kTableOverhead = 1024;
constexpr Index kManyTasks = 32, kLargeTable = 64 * tuning::kTaskProducts;

// One table of the stack at a time: load_q, and then run.
template <class T>
class Divergences {
 public:
  Divergences(runtime::Context& context, const DivergenceJob<T>& job)
      : context_(context), n_(job.n), m_(job.m), k_(job.k), panel_has_zeros_(ceil_div(m_, kWidth)) {
    logs_.shape(k_, round_up(m_, kLanes<T>));
  }

  // Packs ln q, with 0 for ln 0, and notes where q is zero.
  void load_q(const T* q) {
    const Index panels = ceil_div(m_, kWidth), k = k_;
    const Index parts = task_count(m_ * k / (4 * tuning::kTaskLogs), panels);
    runtime::parallel_for(context_, parts, [&](Index part, int) {
      const Range range = piece(m_, parts, part, kWidth);
      for (Index first = range.begin; first < range.end; first += kWidth) {
        T total[kWidth];
        bool has_zeros = false;
        for (Index j = 0; j < kWidth; ++j) {
          const SumAndMin row =
              first + j < m_ ? checked_row(q + (first + j) * k, k) : SumAndMin{1, 1};
          total[j] = T(row.sum);
          has_zeros = has_zeros || row.least == 0;
        }
        panel_has_zeros_[first / kWidth] = has_zeros;
        logs_.fill({first, first + 1}, {0, k}, m_, [=](Index c, Index j) { return q[j * k + c]; });
        const Matrix<T> panel = logs_.panel(first);
        for (Index j = 0; j < lesser(kWidth, m_ - first); j += kLanes<T>) {
          const Vector<T> totals = load(total + j), log_totals = full_log<T>(totals), zero{};
          for (Index c = 0; c < k; ++c) {
            const Vector<T> value = load(panel[c] + j);
            store(panel[c] + j, value > 0 ? log_probability<T>(value, totals, log_totals) : zero);
          }
        }
      }
    });
    has_zeros_ = false;
    for (Index panel = 0; panel < panels; ++panel)
      has_zeros_ = has_zeros_ || panel_has_zeros_[panel];
    if (!has_zeros_) return;
    zeros_.reserve(ceil_div(k, kWordBits) * m_);
    for (Index j = 0; j < m_; ++j) set_bits(q + j * k, &zeros_[j], m_, [](T v) { return v == 0; });
  }

  void run(const T* p, T* out) {
    const Index width = logs_.columns();
    const Index wanted =
        n_ * (k_ + kRowOverhead) * (width + kLogCost) / (2 * tuning::kTaskProducts);
    const Index down =
        task_count(wanted, round_up(ceil_div(n_, kRows), n_ > 4 * kTileRows ? 2 : 1));
    // With too few rows for all the tasks, the columns are shared out too.
    const Index across =
        task_count(lesser(wanted, kManyTasks) / down, width / (4 * tuning::kColumns));
    runtime::parallel_for(context_, down * across, [&](Index task, int) {
      const Range rows = piece(n_, down, task / across, kTileRows);
      runtime::Buffer<T> scratch(lesser(kRows, rows.size()) * (padded_k() + kPitch + 1));
      for (Index first = rows.begin; first < rows.end; first += kRows) {
        block(p, {first, lesser(first + kRows, rows.end)},
              piece(width, across, task % across, kWidth), scratch.data(), out);
      }
    });
  }

 private:
  static constexpr Index kRows = 192, kPitch = tuning::kColumns + 16, kWidth = Panels<T>::kWidth;
  using Word = std::uint64_t;
  static constexpr Index kWordBits = 64;

  // Whole vectors: an odd number in a long row, so that rows fall in different cache sets.
  Index padded_k() const { return (ceil_div(k_, kLanes<T>) | (k_ > 64)) * kLanes<T>; }

  // One bit for each entry that passes `test`.
  template <class Test>
  void set_bits(const T* row, Word* bits, Index stride, const Test& test) const {
    for (Index first = 0; first < k_; first += kWordBits) {
      Word word = 0;
      for (Index c = 0; c < lesser(kWordBits, k_ - first); ++c)
        word |= Word(test(row[first + c])) << c;
      bits[first / kWordBits * stride] = word;
    }
  }

  // Computes these rows and columns of the result.
  void block(const T* p, Range rows, Range columns, T* scratch, T* out) const {
    const Index count = rows.size(), k = k_;
    const Matrix<T> sums{scratch, kPitch}, scaled{scratch + count * kPitch, padded_k()};
    T* const p_log_p = scaled[count];
    for (Index i = 0; i < count; ++i) {
      const T* row = p + (rows.begin + i) * k;
      const T total = T(checked_row(row, k).sum);
      T* const to = scaled[i];
      store(to + round_up(k, kLanes<T>) - kLanes<T>, Vector<T>{});
      for (Index c = 0; c < k; ++c) to[c] = row[c] / total;
    }
    for (Index i = 0; i < count; ++i) {
      Vector<T> sum{};
      for (Index c = 0; c < k; c += kLanes<T>)
        sum += load(scaled[i] + c) * log(load(scaled[i] + c));
      p_log_p[i] = sum_lanes(sum);
    }
    for (Index left = columns.begin; left < columns.end; left += tuning::kColumns) {
      const Index right = lesser(left + tuning::kColumns, columns.end);
      const Index used = lesser(right, m_) - left;
      multiply(scaled, count, logs_, {0, k}, {left, right}, sums, /*accumulate=*/false,
               /*origin=*/left);
      for (Index i = 0; i < count; ++i) {
        T* __restrict const to = out + (rows.begin + i) * m_ + left;
        const T first_term = p_log_p[i], *from = sums[i];
        for (Index j = 0; j < used; ++j) to[j] = greater(first_term - from[j], T(0));
      }
      if (count * k > tuning::kTaskLogs) context_.check();
    }
    if (!has_zeros_) return;
    // The divergence is infinite wherever p has mass and q has none.
    runtime::Buffer<Word> support(ceil_div(k, kWordBits));
    for (Index i = rows.begin; i < rows.end; ++i) {
      set_bits(p + i * k, support.data(), /*stride=*/1, [](T v) { return v > 0; });
      T* const to = out + i * m_;
      for (Index word = 0; word < ceil_div(k, kWordBits); ++word) {
        const Word mass = support[word], *zeros = &zeros_[word * m_];
        const Index end = lesser(columns.end, m_);
        for (Index j = columns.begin; j < end; ++j) to[j] = mass & zeros[j] ? T(kInfinity) : to[j];
      }
    }
  }

  runtime::Context& context_;
  Index n_, m_, k_;
  Panels<T> logs_;
  runtime::Buffer<char> panel_has_zeros_;
  runtime::Buffer<Word> zeros_;
  bool has_zeros_ = false;
};

}  // namespace

template <class T>
void kl_matrix(runtime::Context& context, const DivergenceJob<T>& job) {
  if (FewDivergences<T>::suits(job)) return FewDivergences<T>(context, job).run();
  const Index work = job.n * job.k * (job.m + kLogCost) + kLogCost * job.m * job.k + kTableOverhead;
  // A few large tables run in turn, each on every thread. Otherwise the threads share the tables.
  const bool in_turn = work >= kLargeTable && job.batch < 4 * context.threads();
  const Index most = in_turn ? 1 : lesser(job.batch, kManyTasks * context.threads());
  const Index parts = task_count(job.batch * work / tuning::kTaskProducts, most);
  runtime::parallel_for(context, parts, [&](Index part, int) {
    Divergences<T> divergences(context, job);
    const Range range = piece(job.batch, parts, part);
    for (Index b = range.begin; b < range.end; ++b) {
      divergences.load_q(job.q + b * job.m * job.k);
      divergences.run(job.p + b * job.n * job.k, job.out + b * job.n * job.m);
    }
  });
}

template void kl_matrix(runtime::Context&, const DivergenceJob<float>&);
template void kl_matrix(runtime::Context&, const DivergenceJob<double>&);

}  // namespace ib::IB_ISA
