// The network's head on one chunk of stocks: the loadings, the month's factors, and from them the
// loss and its slopes or the fitted values. See network_pass.hpp.
#pragma once

#include "pricing/network_layers.hpp"
#include "pricing/small_cholesky.hpp"

namespace ib::network {

constexpr double kRegressionRidge = 1e-5;  // of the mean diagonal
constexpr float kMaxLogVariance = 30;
constexpr float kMinHeldOutShare = 1e-6f;  // of 1 - leverage, below which it is only rounding

template <class Team>
class Head : public Layer<Team> {
  using Base = Layer<Team>;
  using Value = typename Team::Value;
  using Base::apply_layer, Base::data, Base::each_column, Base::propagate, Base::read_input,
      Base::report, Base::stored, Base::tile, Base::total, Base::view;
  using Base::at_, Base::bottleneck_, Base::chunk_, Base::job_, Base::k_, Base::layer_,
      Base::n_out_, Base::parameters_, Base::record_, Base::shape_, Base::slice_, Base::team_,
      Base::width_;

 public:
  using Base::Base;

  // The normal equations of f = (M' M + diag(sum of variances))^-1 M' r, over known returns.
  IB_SHARED IB_INLINE void moments() {
    const Tile head = apply_head(), masked = tile(at_.spare);
    const float *known = data(kKnown), *returns = data(kReturn);
    for (int k = team_.group(); k < k_; k += team_.groups()) {
      Value projection{}, variances{};
      each_column([&](int n) {
        const Value mean = Team::load(head[k] + n), mask = Team::load(known + n);
        Team::store(masked[k] + n, mean * mask);
        projection += mean * Team::load(returns + n);
        if (bottleneck_ > 0) variances += mask * variance(Team::load(head[k_ + k] + n));
      });
      team_.add(record_ + shape_.projection + k, projection);
      team_.add(record_ + shape_.variances + k, variances);
    }
    team_.sync();
    team_.add_outer(view(masked), k_, view(masked), k_, {record_ + shape_.gram, k_}, width_);
  }

  IB_SHARED IB_INLINE void find_factors() const {
    shape_.n_portfolios ? mix_factors() : regress_factors();
  }

  IB_SHARED IB_INLINE void output() {
    View head;
    if (shape_.n_portfolios) {
      head = view(apply_head());
    } else {
      head = team_.fetch(view(stored(shape_.first_unit[layer_])), tile(at_.out), n_out_);
      job_.gradient ? read_input() : team_.sync();
    }
    if (job_.gradient) return differentiate(head);
    job_.activations ? report(layer_, head, k_) : evaluate(head);
  }

 private:
  IB_SHARED IB_INLINE float* result(int row) const {
    return job_.rows + ((3 * slice_.model + row) * job_.max_chunks + chunk_) * kChunk;
  }
  IB_SHARED IB_INLINE float* factors() const { return slice_.scratch + at_.factors; }
  IB_SHARED IB_INLINE const float* portfolios() const {
    return job_.portfolios + *job_.month * shape_.n_portfolios;
  }

  // Rows: the loadings' means, then their log variances if there is a bottleneck.
  IB_SHARED IB_INLINE Tile apply_head() {
    const Tile kept = shape_.n_portfolios ? tile(at_.out) : stored(shape_.first_unit[layer_]);
    const Tile out = Team::staging(tile(at_.out), kept);
    apply_layer(out);
    for (int u = team_.group(); u < n_out_; u += team_.groups()) {
      const float bias = parameters_[shape_.biases[layer_] + u];
      each_column([&](int n) {
        const Value value = Team::load(out[u] + n) + bias;
        Team::store(out[u] + n, value);
        if (out.data != kept.data) Team::store(kept[u] + n, value);
      });
    }
    team_.sync();
    return out;
  }

  IB_SHARED IB_INLINE static Value variance(Value logarithm) {
    return Team::exp(logarithm < kMaxLogVariance ? logarithm : Value{} + kMaxLogVariance);
  }

  IB_SHARED IB_INLINE void mix_factors() const {
    const float* x = portfolios();
    for (int k = team_.rank(); k < k_; k += team_.size()) {
      const float* weights = parameters_ + shape_.mixing + k * shape_.n_portfolios;
      float sum = 0;
      for (int j = 0; j < shape_.n_portfolios; ++j) sum += weights[j] * x[j];
      factors()[k] = sum;
    }
  }

  IB_SHARED IB_INLINE void regress_factors() const {
    const Matrix<double> a{reinterpret_cast<double*>(slice_.scratch + at_.elimination), 2 * k_};
    double* x = a[k_];
    for (int i = team_.group(); i < k_; i += team_.groups()) {
      for (int c = team_.lane(); c < k_; c += Team::kLanes)
        a[i][c] = total(shape_.gram + i * k_ + c);
    }
    team_.sync();
    double ridge = 1e-30;
    for (int k = 0; k < k_; ++k) ridge += kRegressionRidge / k_ * a[k][k];
    team_.sync();
    for (int k = team_.rank(); k < k_; k += team_.size()) {
      a[k][k] += ridge + total(shape_.variances + k);
      x[k] = total(shape_.projection + k);
    }
    whiten(team_, a, k_, ridge);
    solve_whitened(team_, a, k_, x, x + k_);
    for (int i = team_.rank(); i < k_; i += team_.size()) {
      factors()[i] = float(x[i]);
      if (job_.gradient) continue;
      for (int c = 0; c < k_; ++c) slice_.scratch[at_.whitening + i * k_ + c] = float(a[i][k_ + c]);
    }
  }

  IB_SHARED IB_INLINE Value combine(View means, const float* weights, int n) const {
    Value sum{};
    for (int k = 0; k < k_; ++k) sum += weights[k] * Team::load(means[k] + n);
    return sum;
  }

  // Twice a stock's loss is e^2 + sum_k v f^2 + bottleneck * sum_k (m^2 + v - ln v - 1). The slopes
  // are of the sum over stocks; network_finish.hpp takes the mean.
  IB_SHARED IB_INLINE void differentiate(View head) {
    float* residuals = slice_.scratch + at_.residuals;
    const float *known = data(kKnown), *returns = data(kReturn);
    for (int n = team_.rank() * Team::kWidth; n < width_; n += team_.size() * Team::kWidth) {
      const Value error = Team::load(returns + n) - combine(head, factors(), n);
      Team::store(residuals + n, error * Team::load(known + n));
    }
    team_.sync();
    const Tile slopes = tile(at_.out);
    const float bottleneck = bottleneck_;
    for (int k = team_.group(); k < k_; k += team_.groups()) {
      const float factor = factors()[k], precision = factor * factor + bottleneck;
      Value loss{}, bias_slope{}, factor_slope{};
      each_column([&](int n) {
        const Value mean = Team::load(head[k] + n), error = Team::load(residuals + n);
        const Value pull = bottleneck * mean * Team::load(known + n), slope = pull - factor * error;
        Team::store(slopes[k] + n, slope);
        loss += pull * mean;
        if (k == 0) loss += error * error;
        bias_slope += slope;
        factor_slope -= error * mean;
      });
      team_.add(record_ + shape_.biases[layer_] + k, bias_slope);
      if (bottleneck > 0) {
        bias_slope = Value{};
        each_column([&](int n) {
          const Value logarithm = Team::load(head[k_ + k] + n), mask = Team::load(known + n);
          const Value spread = mask * variance(logarithm);
          const Value twice = spread * precision - bottleneck * mask;
          Team::store(slopes[k_ + k] + n, 0.5f * twice);
          loss += twice - bottleneck * mask * logarithm;
          bias_slope += 0.5f * twice;
          factor_slope += spread * factor;
        });
        team_.add(record_ + shape_.biases[layer_] + k_ + k, bias_slope);
      }
      team_.add(record_ + shape_.factor_slopes + k, factor_slope);
      team_.add(record_ + shape_.losses + k, loss);
    }
    team_.sync();
    propagate(view(slopes));
  }

  // By Sherman and Morrison, leaving out a stock's return divides a regression's residual by
  // 1 - leverage, and lowers mixed factors by the mixing matrix times the stock's kLeaveOut rows.
  IB_SHARED IB_INLINE void evaluate(View head) {
    const Tile image = tile(at_.spare);
    const int instruments = shape_.inputs[0] + 1;
    const bool mixed = shape_.n_portfolios;
    const bool leave_out = !mixed || job_.data_rows > shape_.inputs[0] + kLeaveOut;
    if (!mixed) {
      team_.product({slice_.scratch + at_.whitening, k_, 1}, k_, k_, head, image, width_);
    } else if (leave_out) {
      const Weights mixing{parameters_ + shape_.mixing, shape_.n_portfolios, 1};
      team_.product(mixing, k_, instruments, {data(kLeaveOut), kStride}, image, width_);
    }
    team_.sync();
    float* errors = slice_.scratch + at_.residuals;
    for (int n = team_.rank() * Team::kWidth; n < width_; n += team_.size() * Team::kWidth) {
      const Value fitted = combine(head, factors(), n), actual = Team::load(data(kReturn) + n);
      const View other = mixed ? head : view(image);
      Value own{};
      for (int k = 0; leave_out && k < k_; ++k) {
        own += Team::load(image[k] + n) * Team::load(other[k] + n);
      }
      const Value rest = 1.f - own > kMinHeldOutShare ? 1.f - own : Value{} + kMinHeldOutShare;
      const Value error = mixed ? actual - fitted + own : (actual - fitted) / rest;
      Team::store(errors + n, Team::load(data(kKnown) + n) > 0 ? error * error : Value{});
      if (!job_.rows) continue;
      Team::store(result(0) + n, fitted);
      Team::store(result(1) + n, actual - error);
      if (!job_.premia) continue;
      Team::store(result(2) + n, combine(head, job_.premia + slice_.model * k_, n));
    }
    team_.sync();
    if (team_.group() == 0) {
      Value sum{};
      each_column([&](int n) { sum += Team::load(errors + n); });
      team_.add(record_ + shape_.losses, sum);
    }
    for (int k = team_.group(); job_.summary && k < k_; k += team_.groups()) {
      Value squares{}, variances{};
      each_column([&](int n) {
        const Value mean = Team::load(head[k] + n), mask = Team::load(data(kKnown) + n);
        squares += mask * mean * mean;
        if (bottleneck_ > 0) variances += mask * variance(Team::load(head[k_ + k] + n));
      });
      team_.add(record_ + shape_.mean_squares + k, squares);
      team_.add(record_ + shape_.variance_sums + k, variances);
      if (chunk_ == 0 && team_.lane() == 0) job_.summary[3 * k_ * slice_.model + k] = factors()[k];
    }
  }
};

}  // namespace ib::network
