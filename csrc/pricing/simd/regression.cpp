// The kernels of the linear pricing models: loadings from characteristics, each month's
// factors, fitted values and sums of errors. Most give a month to a task. See cpu/regression.hpp.
#include "pricing/cpu/regression.hpp"

#include "common/simd/cholesky.hpp"
#include "common/simd/transpose.hpp"
#include "pricing/network_layout.hpp"

namespace ib::IB_ISA {
namespace {

using namespace linear;
using network::kChunk;

constexpr double kMinRidge = 1e-30;         // for a matrix that is all zero
constexpr double kMinHeldOutShare = 1e-13;  // a smaller 1 - leverage is only rounding error

// Calls body(i, loadings of row first + i) for `count` rows.
template <class Body>
IB_INLINE void each_row(const Loadings& from, Index first, Index count, const Body& body) {
  if (from.own) {
    for (Index i = 0; i < count; ++i) body(i, from.own + (first + i) * from.k);
  } else {
    for (Index i = 0; i < count; ++i) body(i, from.table + Index(from.stocks[first + i]) * from.k);
  }
}

// Adds a share of the mean diagonal to the diagonal, and eliminates.
void eliminate_with_ridge(const CholeskySystem& system, int n, double share) {
  double trace = 0;
  for (int i = 0; i < n; ++i) trace += system[i][i];
  const double ridge = share / n * trace + kMinRidge;
  for (int i = 0; i < n; ++i) system[i][i] += ridge;
  system.eliminate(ridge);
}

class MonthRegression {
  static constexpr int kStep = kLanes<double>, kStride = kChunk + 8;

 public:
  MonthRegression(const Regression& regression, Index month)
      : regression_(regression),
        k_(regression.loadings.k),
        padded_(int(round_up(k_ + 1, kStep))),
        month_(month),
        begin_(regression.months.offsets[month]),
        end_(regression.months.offsets[month + 1]),
        factors_(regression.factors + month * k_),
        system_(k_, regression.held_out ? 1 + k_ : 1),
        memory_(Index(k_ + padded_) * kStride),
        columns_{memory_.data(), kStride} {}

  void run() const {
    system_.clear();
    Index known = 0;
    for (Index first = begin_; first < end_; first += kChunk) known += add_moments(first);
    for (int i = 0; i < k_; ++i) {
      system_[i][i] += double(known) * regression_.variances[i];
      if (regression_.held_out) system_[i][k_ + 1 + i] = 1;
      for (int j = 0; j < k_; ++j) {
        const Index entry = (month_ * k_ + i) * k_ + j;
        regression_.matrices[entry] = system_[i][j];
        if (regression_.additions) system_[i][j] += regression_.additions[entry];
      }
    }
    eliminate_with_ridge(system_, k_, regression_.ridge);
    system_.substitute(0, factors_);
    for (Index first = begin_; regression_.held_out && first < end_; first += kChunk) {
      leave_out(first);
    }
  }

 private:
  int count_from(Index first) const { return int(lesser<Index>(kChunk, end_ - first)); }

  // Returns how many of the chunk's returns are known.
  int add_moments(Index first) const {
    const Matrix<double> rows{columns_[k_], padded_};
    const double* returns = regression_.months.returns + first;
    int known = 0;
    each_row(regression_.loadings, first, count_from(first), [&](Index i, const auto* own) {
      const bool is_known = returns[i] == returns[i];
      store(rows[known] + padded_ - kStep, Vector<double>{});
      for (int k = 0; k < k_; ++k) columns_[k][known] = rows[known][k] = own[k];
      rows[known][k_] = returns[i];
      known += is_known;
    });
    multiply({columns_.data, kStride}, {rows.data, padded_}, system_.rows(), k_, known, padded_,
             /*accumulate=*/true);
    return known;
  }

  // Leaving out a stock's return divides its residual by 1 - leverage (Sherman and Morrison).
  void leave_out(Index first) const {
    const int count = count_from(first), width = int(round_up(count, kStep));
    const Matrix<double> whitened = columns_.from(k_);
    for (int k = 0; k < k_; ++k) store(columns_[k] + width - kStep, Vector<double>{});
    each_row(regression_.loadings, first, count, [&](Index i, const auto* own) {
      for (int k = 0; k < k_; ++k) columns_[k][i] = own[k];
    });
    multiply({system_[0] + k_ + 1, system_.rows().stride}, {columns_.data, kStride}, whitened, k_,
             k_, width, /*accumulate=*/false);
    for (int n = 0; n < width; n += kStep) {
      Vector<double> fitted{}, rest = splat(1.0);
      for (int k = 0; k < k_; ++k) {
        fitted += factors_[k] * load(columns_[k] + n);
        rest -= load(whitened[k] + n) * load(whitened[k] + n);
      }
      store(columns_[0] + n, fitted);
      store(whitened[0] + n, greater(rest, splat(kMinHeldOutShare)));
    }
    const double* returns = regression_.months.returns + first;
    for (int i = 0; i < count; ++i) {
      regression_.held_out[first + i] = returns[i] - (returns[i] - columns_[0][i]) / whitened[0][i];
    }
  }

  const Regression& regression_;
  const int k_, padded_;  // factors; k_ + 1 in whole vectors
  const Index month_, begin_, end_;
  double* const factors_;
  const CholeskySystem system_;  // [L'L | L'r], then the identity if it leaves out
  const runtime::Buffer<double> memory_;
  const Matrix<double> columns_;  // the chunk's loadings, a factor to a row
};

}  // namespace

void project_rows(runtime::Context& context, Matrix<const float> z, Index n,
                  Matrix<const float> gamma, float* out) {
  constexpr Index kTask = 3072, kRows = 48;
  const int p = int(z.stride), k = int(gamma.stride), padded = int(round_up(k, kLanes<float>));
  const runtime::Buffer<float> wide(Index(p + 1) * padded);
  for (int j = 0; j <= p; ++j) {
    for (int c = 0; c < padded; ++c) wide[j * padded + c] = c < k ? gamma[j][c] : 0;
  }
  runtime::parallel_for(context, ceil_div(n, kTask), [&](Index task, int) {
    const runtime::Buffer<float> memory(kRows * padded);
    const Matrix<float> sums{memory.data(), padded};
    for (Index first = task * kTask; first < lesser(n, (task + 1) * kTask); first += kRows) {
      const int count = int(lesser(kRows, n - first));
      multiply(z.from(first), {wide.data(), padded}, sums, count, p, padded, /*accumulate=*/false);
      for (int c = 0; c < k; ++c) {
        const float constant = gamma[p][c];
        for (int i = 0; i < count; ++i) out[(first + i) * k + c] = sums[i][c] + constant;
      }
    }
  });
}

void regress_months(runtime::Context& context, const Regression& regression) {
  runtime::parallel_for(context, regression.months.count,
                        [&](Index month, int) { MonthRegression(regression, month).run(); });
}

void combine_months(runtime::Context& context, const Months& months, const Loadings& loadings,
                    const double* factors, double* out) {
  runtime::parallel_for(context, months.count, [&](Index month, int) {
    const Index first = months.offsets[month];
    const double* weights = factors + month * loadings.k;
    each_row(loadings, first, months.offsets[month + 1] - first, [&](Index i, const auto* own) {
      double sum = 0;
      for (int k = 0; k < loadings.k; ++k) sum += weights[k] * own[k];
      out[first + i] = sum;
    });
  });
}

void sum_columns(runtime::Context& context, const Months& months, Matrix<const float> z,
                 double* sums) {
  const Index p = z.stride;
  runtime::parallel_for(context, months.count, [&](Index month, int) {
    // Neighbouring months' sums share cache lines, so the threads add up elsewhere.
    const runtime::Buffer<double> memory(2 * p);
    double* __restrict const own = memory.data();
    for (Index j = 0; j < 2 * p; ++j) own[j] = 0;
    for (Index i = months.offsets[month]; i < months.offsets[month + 1]; ++i) {
      const double r = months.returns[i];
      if (r != r) continue;
#pragma omp simd
      for (Index j = 0; j < p; ++j) {
        const double value = z[i][j];
        own[j] += value * r;
        own[p + j] += value * value;
      }
    }
    for (Index j = 0; j < 2 * p; ++j) sums[2 * p * month + j] = own[j];
  });
}

void sum_errors(runtime::Context& context, const Months& months, const double* fitted,
                double* sums) {
  runtime::parallel_for(context, months.count, [&](Index month, int) {
    const double *returns = months.returns, *others = fitted ? fitted : returns;
    const double weight = fitted ? 1 : 0;
    const Index begin = months.offsets[month], end = months.offsets[month + 1];
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (Index i = begin; i < end; ++i) {
      const double error = returns[i] - weight * others[i];
      sum += returns[i] == returns[i] ? error * error : 0;
    }
    sums[month] = sum;
  });
}

void solve_systems(runtime::Context& context, const Systems& systems) {
  const int n = systems.n, n_right = systems.n_right;
  constexpr Index kTaskEntries = 4096;
  const Index each = ceil_div(kTaskEntries, n * n);
  runtime::parallel_for(context, ceil_div(systems.count, each), [&](Index task, int) {
    const CholeskySystem system(n, n_right);
    system.clear();
    for (Index s = task * each; s < lesser(systems.count, (task + 1) * each); ++s) {
      const Matrix<const double> matrix{systems.matrices + s * n * n, n};
      const Index first = s * n_right * n;
      for (int i = 0; i < n; ++i) {
        for (int j = 0; j < n; ++j) system[i][j] = matrix[i][j];
        for (int r = 0; r < n_right; ++r) system[i][n + r] = systems.right[first + r * n + i];
      }
      eliminate_with_ridge(system, n, systems.ridge);
      for (int r = 0; r < n_right; ++r) system.substitute(r, systems.solutions + first + r * n);
      double inflation = 1;
      for (int i = 0; i < n; ++i) {
        inflation = greater(matrix[i][i] * system[i][i] * system[i][i], inflation);
      }
      systems.independence[s] = 1 / inflation;
    }
  });
}

}  // namespace ib::IB_ISA
