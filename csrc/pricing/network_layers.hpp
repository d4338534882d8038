// One layer of a network on one chunk of stocks: a matrix product, batch normalisation over the
// month's stocks and a rectifier, forward and backward. See network_pass.hpp.
#pragma once

#include "pricing/network_layout.hpp"

namespace ib::network {

constexpr float kNormEpsilon = 1e-5f;
// Each unit's mean and 1 / sd over the month; in a backward phase, also the means of the gradients
// of its bias and its scale.
enum NormRow { kMean, kInverseSd, kBiasGradient, kScaleGradient };

using Tile = Matrix<float>;
using View = Matrix<const float>;

template <class Block>
class Layer {
  using Value = typename Block::Value;

 public:
  IB_SHARED IB_INLINE Layer(const Block& block, const Job& job, const Slice& slice, int layer)
      : block_(block),
        job_(job),
        shape_(job.shape),
        slice_(slice),
        offsets_(job.shape, layer),
        month_(job.months[*job.month]),
        layer_(layer),
        k_(job.shape.n_factors),
        bottleneck_(job.penalties[kPenalties * slice.model + kBottleneck]),
        n_in_(job.shape.inputs[layer]),
        n_out_(layer == job.shape.n_hidden && bottleneck_ == 0 ? k_ : job.shape.outputs[layer]),
        parameters_(job.parameters + seed() * job.shape.n_parameters),
        record_(slice.records + slice.index * job.shape.record_size) {}

  // A phase starts by finding the normalisations that it needs.
  IB_SHARED IB_INLINE void prepare(Phase phase) const {
    if (layer_) find_norms(layer_ - 1, input_norms());
    if (phase == Phase::backward) find_norms(layer_, own_norms());
  }

  IB_SHARED IB_INLINE void take_chunk(Index chunk, Phase phase) {
    chunk_ = chunk;
    n_stocks_ = int(lesser<Index>(month_.n_stocks - chunk * kChunk, kChunk));
    width_ = block_.width(n_stocks_);
    data_ = job_.data + (month_.first_chunk + chunk) * job_.data_rows * kStride;
    if ((chunk + 1) * kChunk < month_.n_stocks) prefetch_next(phase);
    block_.sync();
  }

  IB_SHARED IB_INLINE void forward() {
    const int first = shape_.first_unit[layer_];
    const Tile saved = stored(first), out = Block::staging(tile(offsets_.out), saved);
    apply_layer(out);
    const float* present = data(kPresent);
    for (int u = block_.group(); u < n_out_; u += block_.groups()) {
      Value sum{}, squares{};
      each_column([&](int n) {
        const Value value = Block::load(out[u] + n) * Block::load(present + n);
        Block::store(saved[u] + n, value);
        sum += value;
        squares += value * value;
      });
      block_.add(record_ + shape_.unit_sums + first + u, sum);
      block_.add(record_ + shape_.unit_squares + first + u, squares);
    }
  }

  // Takes the gradient back through this layer's batch normalisation, and then its product.
  IB_SHARED IB_INLINE void backward() {
    const Tile gradients = tile(offsets_.out), norms = own_norms();
    const View upstream = block_.fetch(view(stored(shape_.gradient_row())), gradients, n_out_);
    const View own =
        block_.fetch(view(stored(shape_.first_unit[layer_])), tile(offsets_.spare), n_out_);
    read_input();
    const float* present = data(kPresent);
    for (int u = block_.group(); u < n_out_; u += block_.groups()) {
      const float scale = norms[kInverseSd][u] * parameters_[shape_.biases[layer_] + n_out_ + u];
      const float mean = norms[kMean][u], shift = norms[kBiasGradient][u];
      const float per_deviation = norms[kInverseSd][u] * norms[kScaleGradient][u];
      each_column([&](int n) {
        const Value gradient =
            Block::load(upstream[u] + n) - shift - (Block::load(own[u] + n) - mean) * per_deviation;
        Block::store(gradients[u] + n, gradient * scale * Block::load(present + n));
      });
    }
    block_.sync();
    propagate(view(gradients));
  }

 protected:
  // Calls body(n) for each of this thread's columns, so that its group covers the chunk.
  template <class Body>
  IB_SHARED IB_INLINE __attribute__((flatten)) void each_column(const Body& body) const {
    constexpr int kStep = Block::kLanes * Block::kWidth;
    const int first = block_.lane() * Block::kWidth;
#if defined(__CUDA_ARCH__)
#pragma unroll
#elif !defined(__CUDACC__)
#pragma GCC unroll 4
#endif
    for (int done = 0; done < width_; done += kStep) body(first + done);
  }

  IB_SHARED IB_INLINE Index seed() const {
    return job_.first_products ? slice_.model % job_.n_seeds : slice_.model;
  }
  IB_SHARED IB_INLINE Tile tile(int offset) const { return {slice_.scratch + offset, kStride}; }
  IB_SHARED IB_INLINE Tile stored(int row) const {
    return {slice_.stored + chunk_ * shape_.stored_size() + row * kStride, kStride};
  }
  IB_SHARED IB_INLINE static View view(Tile tile) { return {tile.data, kStride}; }
  IB_SHARED IB_INLINE const float* data(DataRow row) const {
    return data_ + ((job_.characteristics ? 0 : shape_.inputs[0]) + row) * kStride;
  }
  IB_SHARED IB_INLINE float* activations(int l) const {
    return job_.activations + shape_.first_unit[l] * job_.n_rows;
  }
  IB_SHARED IB_INLINE float total(int offset) const { return slice_.total(shape_, offset); }

  IB_SHARED IB_INLINE Tile input_norms() const { return {slice_.scratch + offsets_.norms, n_in_}; }
  IB_SHARED IB_INLINE Tile own_norms() const { return {input_norms()[kInverseSd + 1], n_out_}; }

  IB_SHARED IB_INLINE void find_norms(int l, Tile norms) const {
    const float share = 1 / float(month_.n_stocks);
    for (int u = block_.rank(); u < shape_.outputs[l]; u += block_.size()) {
      const float mean = share * total(shape_.unit_sums + shape_.first_unit[l] + u);
      const float square = share * total(shape_.unit_squares + shape_.first_unit[l] + u);
      norms[kMean][u] = mean;
      norms[kInverseSd][u] = 1 / __builtin_sqrtf(greater(square - mean * mean, 0.f) + kNormEpsilon);
      if (l != layer_) continue;
      norms[kBiasGradient][u] = share * total(shape_.biases[l] + u);
      norms[kScaleGradient][u] = share * total(shape_.biases[l] + n_out_ + u);
    }
  }

  // Sets raw_ and input_, and completes every earlier fetch.
  IB_SHARED IB_INLINE void read_input() {
    const View source = layer_ ? view(stored(shape_.first_unit[layer_ - 1])) : View{data_, kStride};
    input_ = raw_ = block_.fetch(source, tile(offsets_.raw), n_in_);
    block_.sync();
    if (!layer_) return;
    const Tile norms = input_norms(), active = tile(offsets_.active);
    const float* biases = parameters_ + shape_.biases[layer_ - 1];
    for (int u = block_.group(); u < n_in_; u += block_.groups()) {
      const float mean = norms[kMean][u], scale = norms[kInverseSd][u] * biases[n_in_ + u],
                  bias = biases[u];
      each_column([&](int n) {
        const Value value = (Block::load(raw_[u] + n) - mean) * scale + bias;
        Block::store(active[u] + n, value > 0 ? value : Value{});
      });
    }
    input_ = view(active);
    block_.sync();
    if (job_.activations) write_activations(layer_ - 1, input_, n_in_);
  }

  IB_SHARED IB_INLINE void prefetch_next(Phase phase) const {
    const Index row = month_.first_row + (chunk_ + 1) * kChunk;
    const Index rows_size = lesser<Index>(month_.first_row + month_.n_stocks - row, kChunk) * n_in_;
    if (layer_) {
      if (job_.activations) block_.prefetch(activations(layer_ - 1) + row * n_in_, rows_size);
    } else if (job_.characteristics) {
      block_.prefetch(job_.characteristics + row * n_in_, rows_size);
    } else if (!job_.first_products) {
      block_.prefetch(data_ + job_.data_rows * kStride, job_.data_rows * kStride);
    }
    if (phase == Phase::forward) return;
    block_.prefetch(stored(0).data + shape_.stored_size(), shape_.stored_size());
  }

  // Sets raw_ and input_ from the panel's own rows, for chunks that lack the characteristics.
  IB_SHARED IB_INLINE void read_rows() {
    const Tile raw = tile(offsets_.raw);
    const View rows{job_.characteristics, n_in_};
    block_.transpose(rows.from(month_.first_row + chunk_ * kChunk), raw, n_stocks_, n_in_);
    for (int u = block_.group(); n_stocks_ < width_ && u < n_in_; u += block_.groups()) {
      for (int n = n_stocks_ + block_.lane(); n < width_; n += Block::kLanes) raw[u][n] = 0;
    }
    input_ = raw_ = view(raw);
    block_.sync();
  }

  IB_SHARED IB_INLINE void write_activations(int l, View units, int count) const {
    const Index row = month_.first_row + chunk_ * kChunk;
    float* to = activations(l) + row * count;
    block_.transpose(units, {to, count}, count, n_stocks_);
  }

  IB_SHARED IB_INLINE void apply_layer(Tile out) {
    if (!layer_ && job_.first_products) {
      omit_characteristic(out);
    } else {
      if (!layer_ && job_.characteristics) {
        read_rows();
      } else {
        read_input();
      }
      const Weights weights{parameters_ + shape_.weights[layer_], 1, shape_.outputs[layer_]};
      block_.product(weights, n_out_, n_in_, input_, out, width_);
    }
    block_.sync();
  }

  // The first layer's product with one characteristic at zero, from the product with all of them.
  IB_SHARED IB_INLINE void omit_characteristic(Tile out) const {
    const int j = int(job_.first_omitted + slice_.model / job_.n_seeds), units = shape_.outputs[0];
    const float* products = job_.first_products + (chunk_ * job_.n_seeds + seed()) * units * kChunk;
    const float* omitted = data_ + j * kStride;
    for (int u = block_.group(); u < n_out_; u += block_.groups()) {
      const float weight = j < n_in_ ? parameters_[j * units + u] : 0;
      each_column([&](int n) {
        const Value whole = Block::load(products + u * kChunk + n);
        Block::store(out[u] + n, whole - weight * Block::load(omitted + n));
      });
    }
  }

  // From the gradients of a layer's outputs to its weights, and through the rectifier before it.
  IB_SHARED IB_INLINE void propagate(View gradients) {
    const int stride = shape_.outputs[layer_], offset = shape_.weights[layer_];
    block_.add_outer(input_, n_in_, gradients, n_out_, {record_ + offset, stride}, width_);
    if (!layer_) return;
    const Tile saved = stored(shape_.gradient_row()), norms = input_norms();
    const Tile downstream = Block::staging(tile(offsets_.spare), saved);
    block_.product({parameters_ + offset, stride, 1}, n_in_, n_out_, gradients, downstream, width_);
    block_.sync();
    for (int u = block_.group(); u < n_in_; u += block_.groups()) {
      const float mean = norms[kMean][u];
      Value bias_gradient{}, scale_gradient{};
      each_column([&](int n) {
        const Value passed = Block::load(downstream[u] + n);
        const Value gradient = Block::load(input_[u] + n) > 0 ? passed : Value{};
        Block::store(saved[u] + n, gradient);
        bias_gradient += gradient;
        scale_gradient += gradient * (Block::load(raw_[u] + n) - mean);
      });
      block_.add(record_ + shape_.biases[layer_ - 1] + u, bias_gradient);
      block_.add(record_ + shape_.biases[layer_ - 1] + n_in_ + u,
                 scale_gradient * norms[kInverseSd][u]);
    }
  }

  const Block& block_;
  const Job& job_;
  const Shape& shape_;
  const Slice slice_;
  const Scratch offsets_;
  const Month month_;
  const int layer_, k_;
  const float bottleneck_;
  const int n_in_, n_out_;
  const float* const parameters_;
  float* const record_;

  // The current chunk.
  Index chunk_ = 0;
  int n_stocks_ = 0, width_ = 0;
  const float* data_ = nullptr;
  View raw_, input_;
};

}  // namespace ib::network
