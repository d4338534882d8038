// One model's loss and gradient, or its fitted values, on one month, for the CPU and the GPU alike.
//
// A team takes a slice of the month's chunks through one phase, a chunk at a time while it is in
// cache, and adds its sums to the slice's record. On the CPU a team is one thread, with SIMD
// vectors, and its slice is the month. On the GPU it is a block, and a phase is a kernel.
//
// A Team has size() threads in groups() groups of kLanes. A thread's Value holds kWidth stocks.
//   width(n)                     the columns that it works on, for a chunk of n stocks
//   fetch(from, to, rows)        starts to bring rows near, and says where they will be after sync
//   staging(scratch, final)      which of the two should take a product that ends up in `final`
//   add(total, value)            adds a value's sum over the group
//   product(w, rows, depth, x, out, width)          out = w x
//   transpose(from, to, rows, columns)              to = from'
//   add_outer(x, rows, y, columns, total, width)    total += x y'
#pragma once

#include "core/elimination.hpp"
#include "core/network.hpp"

// A group's loop over the chunk's stocks.
#if defined(__CUDA_ARCH__)
#define IB_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__)
#define IB_UNROLL
#else
#define IB_UNROLL _Pragma("GCC unroll 4")
#endif
#define IB_EACH_COLUMN(n)                                                      \
  IB_UNROLL for (int done = 0, n = team_.lane() * Team::kWidth; done < width_; \
                 done += Team::kLanes * Team::kWidth, n += Team::kLanes * Team::kWidth)

namespace ib::network {

constexpr float kNormEpsilon = 1e-5f;
constexpr double kRegressionRidge = 1e-5;  // of the mean diagonal
constexpr float kMaxLogVariance = 30;
constexpr float kMinHeldOutShare = 1e-6f;  // of 1 - leverage, below which it is only rounding

template <class Team>
class Pass {
  using Value = typename Team::Value;
  using Tile = Matrix<float>;
  using View = Matrix<const float>;

 public:
  IB_SHARED IB_INLINE Pass(const Team& team, const Job& job, const Slice& slice, int layer)
      : team_(team),
        job_(job),
        shape_(job.shape),
        slice_(slice),
        at_(job.shape, layer),
        month_(job.months[*job.month]),
        layer_(layer),
        k_(job.shape.n_factors),
        bottleneck_(job.penalties[2 * slice.model]),
        n_in_(job.shape.inputs[layer]),
        n_out_(layer == job.shape.n_hidden && bottleneck_ == 0 ? k_ : job.shape.outputs[layer]),
        parameters_(job.parameters + slice.model * job.shape.n_parameters),
        record_(slice.records + slice.index * job.shape.record_size) {}

  IB_SHARED IB_INLINE void run(Phase phase, bool is_first) {
    if (is_first) {
      const int start = job_.gradient ? 0 : shape_.n_parameters;
      for (int i = start + team_.rank(); i < shape_.record_size; i += team_.size()) record_[i] = 0;
    }
    if (layer_) find_norms(layer_ - 1, input_norms());
    if (phase == Phase::backward) find_norms(layer_, own_norms());
    if (phase == Phase::output) shape_.n_portfolios ? mix_factors() : regress_factors();

    const Index first = slice_.index * slice_.chunks_each;
    const Index end = lesser(first + slice_.chunks_each, ceil_div(month_.n_stocks, kChunk));
    for (chunk_ = first; chunk_ < end; ++chunk_) {
      n_stocks_ = int(lesser<Index>(month_.n_stocks - chunk_ * kChunk, kChunk));
      width_ = team_.width(n_stocks_);
      data_ = job_.data + (month_.first_chunk + chunk_) * job_.data_rows * kStride;
      team_.sync();
      if (phase == Phase::forward) forward();
      if (phase == Phase::moments) moments();
      if (phase == Phase::output) output();
      if (phase == Phase::backward) backward();
    }
  }

 private:
  IB_SHARED IB_INLINE Tile tile(int offset) const { return {slice_.scratch + offset, kStride}; }
  IB_SHARED IB_INLINE Tile stored(int row) const {
    return {slice_.stored + chunk_ * shape_.stored_size() + row * kStride, kStride};
  }
  IB_SHARED IB_INLINE static View view(Tile tile) { return {tile.data, kStride}; }
  IB_SHARED IB_INLINE const float* data(DataRow row) const {
    return data_ + (shape_.inputs[0] + row) * kStride;
  }
  IB_SHARED IB_INLINE float* result(int row) const {
    return job_.rows + ((3 * slice_.model + row) * job_.max_chunks + chunk_) * kChunk;
  }
  IB_SHARED IB_INLINE float* factors() const { return slice_.scratch + at_.factors; }
  IB_SHARED IB_INLINE const float* portfolios() const {
    return job_.portfolios + *job_.month * shape_.n_portfolios;
  }

  IB_SHARED IB_INLINE float total(int offset) const { return slice_.total(shape_, offset); }

  // Rows: each unit's mean and 1 / sd; for the team's own layer, also the means of its slopes.
  IB_SHARED IB_INLINE Tile input_norms() const { return {slice_.scratch + at_.norms, n_in_}; }
  IB_SHARED IB_INLINE Tile own_norms() const { return {input_norms()[2], n_out_}; }

  IB_SHARED IB_INLINE void find_norms(int l, Tile norms) const {
    const float share = 1 / float(month_.n_stocks);
    for (int u = team_.rank(); u < shape_.outputs[l]; u += team_.size()) {
      const float mean = share * total(shape_.unit_sums + shape_.first_unit[l] + u);
      const float square = share * total(shape_.unit_squares + shape_.first_unit[l] + u);
      norms[0][u] = mean;
      norms[1][u] = 1 / __builtin_sqrtf(greater(square - mean * mean, 0.f) + kNormEpsilon);
      if (l != layer_) continue;
      norms[2][u] = share * total(shape_.biases[l] + u);
      norms[3][u] = share * total(shape_.biases[l] + n_out_ + u);
    }
  }

  // Sets raw_ and input_, and completes every earlier fetch.
  IB_SHARED IB_INLINE void read_input() {
    const View source = layer_ ? view(stored(shape_.first_unit[layer_ - 1])) : View{data_, kStride};
    input_ = raw_ = team_.fetch(source, tile(at_.raw), n_in_);
    team_.sync();
    if (!layer_) return;
    const Tile norms = input_norms(), active = tile(at_.active);
    const float* biases = parameters_ + shape_.biases[layer_ - 1];
    for (int u = team_.group(); u < n_in_; u += team_.groups()) {
      const float mean = norms[0][u], scale = norms[1][u] * biases[n_in_ + u], bias = biases[u];
      IB_EACH_COLUMN(n) {
        const Value value = (Team::load(raw_[u] + n) - mean) * scale + bias;
        Team::store(active[u] + n, value > 0 ? value : Value{});
      }
    }
    input_ = view(active);
    team_.sync();
    if (job_.activations) report(layer_ - 1, input_, n_in_);
  }

  IB_SHARED IB_INLINE void report(int l, View units, int count) const {
    const Index row = month_.first_row + chunk_ * kChunk;
    float* to = job_.activations + shape_.first_unit[l] * job_.n_rows + row * count;
    team_.transpose(units, {to, count}, count, n_stocks_);
  }

  IB_SHARED IB_INLINE void apply_layer(Tile out) {
    read_input();
    const Weights weights{parameters_ + shape_.weights[layer_], 1, shape_.outputs[layer_]};
    team_.product(weights, n_out_, n_in_, input_, out, width_);
    team_.sync();
  }

  IB_SHARED IB_INLINE void forward() {
    const int first = shape_.first_unit[layer_];
    const Tile kept = stored(first), out = Team::staging(tile(at_.out), kept);
    apply_layer(out);
    const float* present = data(kPresent);
    for (int u = team_.group(); u < n_out_; u += team_.groups()) {
      Value sum{}, squares{};
      IB_EACH_COLUMN(n) {
        const Value value = Team::load(out[u] + n) * Team::load(present + n);
        Team::store(kept[u] + n, value);
        sum += value;
        squares += value * value;
      }
      team_.add(record_ + shape_.unit_sums + first + u, sum);
      team_.add(record_ + shape_.unit_squares + first + u, squares);
    }
  }

  // Rows: the loadings' means, then their log variances if there is a bottleneck.
  IB_SHARED IB_INLINE Tile apply_head() {
    const Tile kept = shape_.n_portfolios ? tile(at_.out) : stored(shape_.first_unit[layer_]);
    const Tile out = Team::staging(tile(at_.out), kept);
    apply_layer(out);
    for (int u = team_.group(); u < n_out_; u += team_.groups()) {
      const float bias = parameters_[shape_.biases[layer_] + u];
      IB_EACH_COLUMN(n) {
        const Value value = Team::load(out[u] + n) + bias;
        Team::store(out[u] + n, value);
        if (out.data != kept.data) Team::store(kept[u] + n, value);
      }
    }
    team_.sync();
    return out;
  }

  IB_SHARED IB_INLINE static Value variance(Value logarithm) {
    return Team::exp(logarithm < kMaxLogVariance ? logarithm : Value{} + kMaxLogVariance);
  }

  // The normal equations of f = (M' M + diag(sum of variances))^-1 M' r, over known returns.
  IB_SHARED IB_INLINE void moments() {
    const Tile head = apply_head(), masked = tile(at_.spare);
    const float *known = data(kKnown), *returns = data(kReturn);
    for (int k = team_.group(); k < k_; k += team_.groups()) {
      Value projection{}, variances{};
      IB_EACH_COLUMN(n) {
        const Value mean = Team::load(head[k] + n), mask = Team::load(known + n);
        Team::store(masked[k] + n, mean * mask);
        projection += mean * Team::load(returns + n);
        if (bottleneck_ > 0) variances += mask * variance(Team::load(head[k_ + k] + n));
      }
      team_.add(record_ + shape_.projection + k, projection);
      team_.add(record_ + shape_.variances + k, variances);
    }
    team_.sync();
    team_.add_outer(view(masked), k_, view(masked), k_, {record_ + shape_.gram, k_}, width_);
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
      IB_EACH_COLUMN(n) {
        const Value mean = Team::load(head[k] + n), error = Team::load(residuals + n);
        const Value pull = bottleneck * mean * Team::load(known + n), slope = pull - factor * error;
        Team::store(slopes[k] + n, slope);
        loss += pull * mean;
        if (k == 0) loss += error * error;
        bias_slope += slope;
        factor_slope -= error * mean;
      }
      team_.add(record_ + shape_.biases[layer_] + k, bias_slope);
      if (bottleneck > 0) {
        bias_slope = Value{};
        IB_EACH_COLUMN(n) {
          const Value logarithm = Team::load(head[k_ + k] + n), mask = Team::load(known + n);
          const Value spread = mask * variance(logarithm);
          const Value twice = spread * precision - bottleneck * mask;
          Team::store(slopes[k_ + k] + n, 0.5f * twice);
          loss += twice - bottleneck * mask * logarithm;
          bias_slope += 0.5f * twice;
          factor_slope += spread * factor;
        }
        team_.add(record_ + shape_.biases[layer_] + k_ + k, bias_slope);
      }
      team_.add(record_ + shape_.factor_slopes + k, factor_slope);
      team_.add(record_ + shape_.losses + k, loss);
    }
    team_.sync();
    propagate(view(slopes));
  }

  // Through the batch normalisation of the team's own layer.
  IB_SHARED IB_INLINE void backward() {
    const Tile slopes = tile(at_.out), norms = own_norms();
    const View later = team_.fetch(view(stored(shape_.slope_row())), slopes, n_out_);
    const View own = team_.fetch(view(stored(shape_.first_unit[layer_])), tile(at_.spare), n_out_);
    read_input();
    const float* present = data(kPresent);
    for (int u = team_.group(); u < n_out_; u += team_.groups()) {
      const float scale = norms[1][u] * parameters_[shape_.biases[layer_] + n_out_ + u];
      const float mean = norms[0][u], shift = norms[2][u], tilt = norms[1][u] * norms[3][u];
      IB_EACH_COLUMN(n) {
        const Value slope =
            Team::load(later[u] + n) - shift - (Team::load(own[u] + n) - mean) * tilt;
        Team::store(slopes[u] + n, slope * scale * Team::load(present + n));
      }
    }
    team_.sync();
    propagate(view(slopes));
  }

  // From the slopes of a layer's outputs to its weights, and through the rectifier before it.
  IB_SHARED IB_INLINE void propagate(View slopes) {
    const int stride = shape_.outputs[layer_], offset = shape_.weights[layer_];
    team_.add_outer(input_, n_in_, slopes, n_out_, {record_ + offset, stride}, width_);
    if (!layer_) return;
    const Tile kept = stored(shape_.slope_row()), norms = input_norms();
    const Tile earlier = Team::staging(tile(at_.spare), kept);
    team_.product({parameters_ + offset, stride, 1}, n_in_, n_out_, slopes, earlier, width_);
    team_.sync();
    for (int u = team_.group(); u < n_in_; u += team_.groups()) {
      const float mean = norms[0][u];
      Value bias_slope{}, scale_slope{};
      IB_EACH_COLUMN(n) {
        const Value passed = Team::load(earlier[u] + n);
        const Value slope = Team::load(input_[u] + n) > 0 ? passed : Value{};
        Team::store(kept[u] + n, slope);
        bias_slope += slope;
        scale_slope += slope * (Team::load(raw_[u] + n) - mean);
      }
      team_.add(record_ + shape_.biases[layer_ - 1] + u, bias_slope);
      team_.add(record_ + shape_.biases[layer_ - 1] + n_in_ + u, scale_slope * norms[1][u]);
    }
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
      IB_EACH_COLUMN(n) sum += Team::load(errors + n);
      team_.add(record_ + shape_.losses, sum);
    }
    for (int k = team_.group(); job_.summary && k < k_; k += team_.groups()) {
      Value squares{}, variances{};
      IB_EACH_COLUMN(n) {
        const Value mean = Team::load(head[k] + n), mask = Team::load(data(kKnown) + n);
        squares += mask * mean * mean;
        if (bottleneck_ > 0) variances += mask * variance(Team::load(head[k_ + k] + n));
      }
      team_.add(record_ + shape_.mean_squares + k, squares);
      team_.add(record_ + shape_.variance_sums + k, variances);
      if (chunk_ == 0 && team_.lane() == 0) job_.summary[3 * k_ * slice_.model + k] = factors()[k];
    }
  }

  const Team& team_;
  const Job& job_;
  const Shape& shape_;
  const Slice slice_;
  const Scratch at_;
  const Month month_;
  const int layer_, k_;
  const float bottleneck_;
  const int n_in_, n_out_;
  const float* const parameters_;
  float* const record_;

  // The chunk in hand.
  Index chunk_ = 0;
  int n_stocks_ = 0, width_ = 0;
  const float* data_ = nullptr;
  View raw_, input_;
};

}  // namespace ib::network
