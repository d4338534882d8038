// The network's head on one chunk of stocks: the loadings, the month's factors, and from them the
// loss and its gradients or the fitted values. See network_pass.hpp.
#pragma once

#include "pricing/network_layers.hpp"
#include "pricing/small_cholesky.hpp"

namespace ib::network {

constexpr double kMinRidge = 1e-30;  // for loadings that are all zero
constexpr float kMaxLogVariance = 30;
constexpr float kMinHeldOutShare = 1e-6f;  // a smaller 1 - leverage is only rounding error

template <class Block>
class Head : public Layer<Block> {
  using Base = Layer<Block>;
  using Value = typename Block::Value;
  using Base::apply_layer, Base::data, Base::each_column, Base::propagate, Base::read_input,
      Base::write_activations, Base::stored, Base::tile, Base::total, Base::view;
  using Base::offsets_, Base::bottleneck_, Base::chunk_, Base::job_, Base::k_, Base::layer_,
      Base::n_out_, Base::parameters_, Base::record_, Base::shape_, Base::slice_, Base::block_,
      Base::width_;

 public:
  using Base::Base;

  // The normal equations of f = (M' M + diag(sum of variances))^-1 M' r, over known returns.
  IB_SHARED IB_INLINE void moments() {
    const Tile head = apply_head(), masked = tile(offsets_.spare);
    const float *known = data(kKnown), *returns = data(kReturn);
    for (int k = block_.group(); k < k_; k += block_.groups()) {
      Value projection{}, variances{};
      each_column([&](int n) {
        const Value mean = Block::load(head[k] + n), mask = Block::load(known + n);
        Block::store(masked[k] + n, mean * mask);
        projection += mean * Block::load(returns + n);
        if (bottleneck_ > 0) variances += mask * variance(Block::load(head[k_ + k] + n));
      });
      block_.add(record_ + shape_.projection + k, projection);
      block_.add(record_ + shape_.variances + k, variances);
    }
    block_.sync();
    block_.add_outer(view(masked), k_, view(masked), k_, {record_ + shape_.gram, k_}, width_);
  }

  IB_SHARED IB_INLINE void find_factors() const {
    shape_.n_portfolios ? mix_factors() : regress_factors();
  }

  IB_SHARED IB_INLINE void output() {
    View head;
    if (shape_.n_portfolios) {
      head = view(apply_head());
    } else {
      head = block_.fetch(view(stored(shape_.first_unit[layer_])), tile(offsets_.out), n_out_);
      job_.gradient ? read_input() : block_.sync();
    }
    if (job_.gradient) return differentiate(head);
    job_.activations ? write_activations(layer_, head, k_) : evaluate(head);
  }

 private:
  IB_SHARED IB_INLINE float* result(ResultRow row) const {
    return job_.rows + ((kResultRows * slice_.model + row) * job_.max_chunks + chunk_) * kChunk;
  }
  IB_SHARED IB_INLINE float* factors() const { return slice_.scratch + offsets_.factors; }
  IB_SHARED IB_INLINE const float* portfolios() const {
    return job_.portfolios + *job_.month * shape_.n_portfolios;
  }

  // Rows: the loadings' means, then their log variances if there is a bottleneck.
  IB_SHARED IB_INLINE Tile apply_head() {
    const Tile saved = shape_.n_portfolios ? tile(offsets_.out) : stored(shape_.first_unit[layer_]);
    const Tile out = Block::staging(tile(offsets_.out), saved);
    apply_layer(out);
    for (int u = block_.group(); u < n_out_; u += block_.groups()) {
      const float bias = parameters_[shape_.biases[layer_] + u];
      each_column([&](int n) {
        const Value value = Block::load(out[u] + n) + bias;
        Block::store(out[u] + n, value);
        if (out.data != saved.data) Block::store(saved[u] + n, value);
      });
    }
    block_.sync();
    return out;
  }

  IB_SHARED IB_INLINE static Value variance(Value logarithm) {
    return Block::exp(logarithm < kMaxLogVariance ? logarithm : Value{} + kMaxLogVariance);
  }

  IB_SHARED IB_INLINE void mix_factors() const {
    const float* x = portfolios();
    for (int k = block_.rank(); k < k_; k += block_.size()) {
      const float* weights = parameters_ + shape_.mixing + k * shape_.n_portfolios;
      float sum = 0;
      for (int j = 0; j < shape_.n_portfolios; ++j) sum += weights[j] * x[j];
      factors()[k] = sum;
    }
  }

  IB_SHARED IB_INLINE void regress_factors() const {
    const Matrix<double> a{reinterpret_cast<double*>(slice_.scratch + offsets_.elimination),
                           2 * k_};
    double* x = a[k_];
    for (int i = block_.group(); i < k_; i += block_.groups()) {
      for (int c = block_.lane(); c < k_; c += Block::kLanes) {
        const Index entry = (slice_.model * k_ + i) * k_ + c;
        a[i][c] = total(shape_.gram + i * k_ + c);
        if (job_.grams && slice_.index == 0) job_.grams[entry] = float(a[i][c]);
        if (job_.additions) a[i][c] += job_.additions[entry];
      }
    }
    block_.sync();
    double ridge = kMinRidge;
    for (int k = 0; k < k_; ++k) ridge += kRegressionRidge / k_ * a[k][k];
    block_.sync();
    for (int k = block_.rank(); k < k_; k += block_.size()) {
      a[k][k] += ridge + total(shape_.variances + k);
      x[k] = total(shape_.projection + k);
    }
    inverse_cholesky(block_, a, k_, ridge);
    cholesky_solve(block_, a, k_, x, x + k_);
    for (int i = block_.rank(); i < k_; i += block_.size()) {
      factors()[i] = float(x[i]);
      if (job_.gradient) continue;
      for (int c = 0; c < k_; ++c)
        slice_.scratch[offsets_.inverse_factor + i * k_ + c] = float(a[i][k_ + c]);
    }
  }

  IB_SHARED IB_INLINE Value combine(View means, const float* weights, int n) const {
    Value sum{};
    for (int k = 0; k < k_; ++k) sum += weights[k] * Block::load(means[k] + n);
    return sum;
  }

  // Twice a stock's loss is e^2 + sum_k v f^2 + bottleneck * sum_k (m^2 + v - ln v - 1). The
  // gradients are of the sum over stocks; network_reduce.hpp takes the mean.
  IB_SHARED IB_INLINE void differentiate(View head) {
    float* residuals = slice_.scratch + offsets_.residuals;
    const float *known = data(kKnown), *returns = data(kReturn);
    for (int n = block_.rank() * Block::kWidth; n < width_; n += block_.size() * Block::kWidth) {
      const Value error = Block::load(returns + n) - combine(head, factors(), n);
      Block::store(residuals + n, error * Block::load(known + n));
    }
    block_.sync();
    const Tile gradients = tile(offsets_.out);
    const float bottleneck = bottleneck_;
    for (int k = block_.group(); k < k_; k += block_.groups()) {
      const float factor = factors()[k], precision = factor * factor + bottleneck;
      Value loss{}, bias_gradient{}, factor_gradient{};
      each_column([&](int n) {
        const Value mean = Block::load(head[k] + n), error = Block::load(residuals + n);
        const Value prior_gradient = bottleneck * mean * Block::load(known + n);
        const Value gradient = prior_gradient - factor * error;
        Block::store(gradients[k] + n, gradient);
        loss += prior_gradient * mean;
        if (k == 0) loss += error * error;
        bias_gradient += gradient;
        factor_gradient -= error * mean;
      });
      block_.add(record_ + shape_.biases[layer_] + k, bias_gradient);
      if (bottleneck > 0) {
        bias_gradient = Value{};
        each_column([&](int n) {
          const Value logarithm = Block::load(head[k_ + k] + n), mask = Block::load(known + n);
          const Value known_variance = mask * variance(logarithm);
          const Value twice_gradient = known_variance * precision - bottleneck * mask;
          Block::store(gradients[k_ + k] + n, 0.5f * twice_gradient);
          loss += twice_gradient - bottleneck * mask * logarithm;
          bias_gradient += 0.5f * twice_gradient;
          factor_gradient += known_variance * factor;
        });
        block_.add(record_ + shape_.biases[layer_] + k_ + k, bias_gradient);
      }
      block_.add(record_ + shape_.factor_gradients + k, factor_gradient);
      block_.add(record_ + shape_.losses + k, loss);
    }
    block_.sync();
    propagate(view(gradients));
  }

  // By Sherman and Morrison, leaving out a stock's return divides a regression's residual by
  // 1 - leverage, and lowers mixed factors by the mixing matrix times the stock's kLeaveOut rows.
  IB_SHARED IB_INLINE void evaluate(View head) {
    const Tile projected = tile(offsets_.spare);
    const int instruments = shape_.inputs[0] + 1;
    const bool mixed = shape_.n_portfolios;
    const bool leave_out = !mixed || job_.data_rows > shape_.inputs[0] + kLeaveOut;
    if (!mixed) {
      block_.product({slice_.scratch + offsets_.inverse_factor, k_, 1}, k_, k_, head, projected,
                     width_);
    } else if (leave_out) {
      const Weights mixing{parameters_ + shape_.mixing, shape_.n_portfolios, 1};
      block_.product(mixing, k_, instruments, {data(kLeaveOut), kStride}, projected, width_);
    }
    block_.sync();
    float* errors = slice_.scratch + offsets_.residuals;
    for (int n = block_.rank() * Block::kWidth; n < width_; n += block_.size() * Block::kWidth) {
      const Value fitted = combine(head, factors(), n), actual = Block::load(data(kReturn) + n);
      const View other = mixed ? head : view(projected);
      Value own_effect{};
      for (int k = 0; leave_out && k < k_; ++k) {
        own_effect += Block::load(projected[k] + n) * Block::load(other[k] + n);
      }
      const Value remainder =
          1.f - own_effect > kMinHeldOutShare ? 1.f - own_effect : Value{} + kMinHeldOutShare;
      const Value error = mixed ? actual - fitted + own_effect : (actual - fitted) / remainder;
      Block::store(errors + n, Block::load(data(kKnown) + n) > 0 ? error * error : Value{});
      if (!job_.rows) continue;
      Block::store(result(kFitted) + n, fitted);
      Block::store(result(kHeldOut) + n, actual - error);
      if (!job_.premia) continue;
      Block::store(result(kForecast) + n, combine(head, job_.premia + slice_.model * k_, n));
    }
    block_.sync();
    if (block_.group() == 0) {
      Value sum{};
      each_column([&](int n) { sum += Block::load(errors + n); });
      block_.add(record_ + shape_.losses, sum);
    }
    for (int k = block_.group(); job_.summary && k < k_; k += block_.groups()) {
      Value squares{}, variances{};
      each_column([&](int n) {
        const Value mean = Block::load(head[k] + n), mask = Block::load(data(kKnown) + n);
        squares += mask * mean * mean;
        if (bottleneck_ > 0) variances += mask * variance(Block::load(head[k_ + k] + n));
      });
      block_.add(record_ + shape_.mean_squares + k, squares);
      block_.add(record_ + shape_.variance_sums + k, variances);
      if (chunk_ == 0 && block_.lane() == 0)
        job_.summary[kSummaryRows * k_ * slice_.model + k] = factors()[k];
    }
  }
};

}  // namespace ib::network
