// IPCA's loss and gradient for many draws; see cpu/ipca_loss.hpp. A month's matrices are too small
// to fill vectors, so each lane holds a draw of its own, and no lane's result depends on another's.
#include "pricing/cpu/ipca_loss.hpp"

#include "common/cpu/buffer.hpp"
#include "common/simd/product.hpp"

namespace ib::IB_ISA {
namespace {

using linear::IpcaDraws;
using Lanes = Vector<double>;

constexpr int kDraws = kLanes<double>;
constexpr double kMinRidge = 1e-30;  // for a month without returns

// A matrix, at first zero, whose entries hold a value for each draw.
class LaneMatrix {
 public:
  LaneMatrix(int rows, int columns) : columns_(columns), memory_(Index(rows) * columns * kDraws) {
    for (Index i = 0; i < Index(rows) * columns * kDraws; ++i) memory_[i] = 0;
  }

  Lanes* operator[](Index row) const {
    return reinterpret_cast<Lanes*>(memory_.data()) + row * columns_;
  }
  double* data() const { return memory_.data(); }

 private:
  const int columns_;
  const runtime::Buffer<double> memory_;
};

// The points from `first` on, one to a lane.
class LossOfDraws {
 public:
  LossOfDraws(const IpcaDraws& job, Index first)
      : job_(job),
        first_(first),
        n_(job.n_instruments),
        k_(job.n_latent),
        width_(k_ + job.n_given),
        point_(n_, width_),
        gradient_(n_, width_),
        loadings_(n_, k_ + 1),
        product_(n_, k_ + 1),
        system_(k_ + 1, k_ + 1),
        factors_(1, width_) {}

  void run() {
    read_points();
    for (Index month = 0; month < job_.n_months; ++month) {
      remove_given(month);
      form_normal_equations();
      solve_for_factors();
      add_gradient();
    }
    write_results();
  }

 private:
  // Lanes past the last point repeat it.
  Index point_in(int lane) const { return lesser(first_ + lane, job_.n_points - 1); }

  void read_points() {
    for (int lane = 0; lane < kDraws; ++lane) {
      const double* from = job_.points + point_in(lane) * n_ * width_;
      for (int i = 0; i < n_ * width_; ++i) point_[0][i][lane] = from[i];
      portfolios_[lane] = job_.portfolios + job_.draws[point_in(lane)] * job_.n_months * n_;
    }
    for (int i = 0; i < n_; ++i) {
      for (int k = 0; k < k_; ++k) loadings_[i][k] = point_[i][k];
    }
  }

  // Leaves [W G, y] in product_.
  void remove_given(Index month) {
    Lanes* factors = factors_[0];
    for (int k = k_; k < width_; ++k) factors[k] = splat(job_.given[month * job_.n_given + k - k_]);
    for (int i = 0; i < n_; ++i) {
      Lanes sum{};
      for (int k = k_; k < width_; ++k) sum += point_[i][k] * factors[k];
      loadings_[i][k_] = sum;
    }
    const int stride = (k_ + 1) * kDraws, columns = job_.n_given ? stride : stride - kDraws;
    multiply<double>({job_.grams + month * n_ * n_, n_}, {loadings_.data(), stride},
                     {product_.data(), stride}, n_, n_, columns, /*accumulate=*/false);
    Lanes explained{};
    for (int i = 0; i < n_; ++i) {
      Lanes x{};
      for (int lane = 0; lane < kDraws; ++lane) x[lane] = portfolios_[lane][month * n_ + i];
      const Lanes y = job_.n_given ? x - product_[i][k_] : x;
      explained += (x + y) * loadings_[i][k_];
      product_[i][k_] = y;
    }
    loss_ -= explained;
  }

  // The upper triangle of [G' W G, G' y].
  void form_normal_equations() {
    for (int row = 0; row < k_; ++row) {
      for (int column = row; column <= k_; ++column) {
        // Two sums, so that an addition need not wait for the one before it.
        Lanes even{}, odd{};
        for (int i = 0; i + 1 < n_; i += 2) {
          even += loadings_[i][row] * product_[i][column];
          odd += loadings_[i + 1][row] * product_[i + 1][column];
        }
        if (n_ % 2) even += loadings_[n_ - 1][row] * product_[n_ - 1][column];
        system_[row][column] = even + odd;
      }
    }
  }

  // Gaussian elimination, which leaves the pivots' reciprocals on the diagonal.
  void solve_for_factors() {
    Lanes trace{};
    for (int k = 0; k < k_; ++k) trace += system_[k][k];
    const Lanes ridge = job_.ridge / greater(k_, 1) * trace + kMinRidge;
    for (int k = 0; k < k_; ++k) {
      const Lanes pivot = system_[k][k] + ridge, inverse = 1 / (pivot > ridge ? pivot : ridge);
      for (int row = k + 1; row < k_; ++row) {
        const Lanes ratio = system_[k][row] * inverse;
        for (int c = row; c <= k_; ++c) system_[row][c] -= ratio * system_[k][c];
      }
      system_[k][k] = inverse;
      loss_ -= system_[k][k_] * system_[k][k_] * inverse;
    }
    Lanes* factors = factors_[0];
    for (int k = k_ - 1; k >= 0; --k) {
      Lanes sum = system_[k][k_];
      for (int c = k + 1; c < k_; ++c) sum -= system_[k][c] * factors[c];
      factors[k] = sum * system_[k][k];
    }
  }

  void add_gradient() {
    const Lanes* factors = factors_[0];
    for (int i = 0; i < n_; ++i) {
      Lanes residual = product_[i][k_];
      for (int k = 0; k < k_; ++k) residual -= product_[i][k] * factors[k];
      const Lanes scaled = -2 * residual;
      for (int k = 0; k < width_; ++k) gradient_[i][k] += scaled * factors[k];
    }
  }

  void write_results() const {
    for (int lane = 0; lane < kDraws && first_ + lane < job_.n_points; ++lane) {
      job_.losses[first_ + lane] = loss_[lane];
      double* to = job_.gradients + (first_ + lane) * n_ * width_;
      for (int i = 0; i < n_ * width_; ++i) to[i] = gradient_[0][i][lane];
    }
  }

  const IpcaDraws& job_;
  const Index first_;
  const int n_, k_, width_;  // instruments; latent factors; all factors
  const LaneMatrix point_, gradient_;
  const LaneMatrix loadings_;  // [G, D g]
  const LaneMatrix product_, system_;
  const LaneMatrix factors_;  // one row: the month's latent factors, then its given ones
  const double* portfolios_[kDraws] = {};
  Lanes loss_{};
};

}  // namespace

void ipca_losses(runtime::Context& context, const IpcaDraws& job) {
  runtime::parallel_for(context, ceil_div(job.n_points, Index(kDraws)),
                        [&](Index task, int) { LossOfDraws(job, task * kDraws).run(); });
}

}  // namespace ib::IB_ISA
