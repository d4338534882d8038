// One layer of a network on one chunk of stocks, forward and backward. See network_pass.hpp.
#pragma once

#include "pricing/network_layout.hpp"

namespace ib::network {

constexpr float kNormEpsilon = 1e-5f;

using Tile = Matrix<float>;
using View = Matrix<const float>;

template <class Team>
class Layer {
  using Value = typename Team::Value;

 public:
  IB_SHARED IB_INLINE Layer(const Team& team, const Job& job, const Slice& slice, int layer)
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
    width_ = team_.width(n_stocks_);
    data_ = job_.data + (month_.first_chunk + chunk) * job_.data_rows * kStride;
    if ((chunk + 1) * kChunk < month_.n_stocks) expect_next(phase);
    team_.sync();
  }

  IB_SHARED IB_INLINE void forward() {
    const int first = shape_.first_unit[layer_];
    const Tile kept = stored(first), out = Team::staging(tile(at_.out), kept);
    apply_layer(out);
    const float* present = data(kPresent);
    for (int u = team_.group(); u < n_out_; u += team_.groups()) {
      Value sum{}, squares{};
      each_column([&](int n) {
        const Value value = Team::load(out[u] + n) * Team::load(present + n);
        Team::store(kept[u] + n, value);
        sum += value;
        squares += value * value;
      });
      team_.add(record_ + shape_.unit_sums + first + u, sum);
      team_.add(record_ + shape_.unit_squares + first + u, squares);
    }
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
      each_column([&](int n) {
        const Value slope =
            Team::load(later[u] + n) - shift - (Team::load(own[u] + n) - mean) * tilt;
        Team::store(slopes[u] + n, slope * scale * Team::load(present + n));
      });
    }
    team_.sync();
    propagate(view(slopes));
  }

 protected:
  // A group's loop over the chunk's stocks.
  template <class Body>
  IB_SHARED IB_INLINE __attribute__((flatten)) void each_column(const Body& body) const {
    constexpr int kStep = Team::kLanes * Team::kWidth;
    const int first = team_.lane() * Team::kWidth;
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
      each_column([&](int n) {
        const Value value = (Team::load(raw_[u] + n) - mean) * scale + bias;
        Team::store(active[u] + n, value > 0 ? value : Value{});
      });
    }
    input_ = view(active);
    team_.sync();
    if (job_.activations) report(layer_ - 1, input_, n_in_);
  }

  IB_SHARED IB_INLINE void expect_next(Phase phase) const {
    const Index row = month_.first_row + (chunk_ + 1) * kChunk;
    const Index rows_size = lesser<Index>(month_.first_row + month_.n_stocks - row, kChunk) * n_in_;
    if (layer_) {
      if (job_.activations) team_.expect(activations(layer_ - 1) + row * n_in_, rows_size);
    } else if (job_.characteristics) {
      team_.expect(job_.characteristics + row * n_in_, rows_size);
    } else if (!job_.first_products) {
      team_.expect(data_ + job_.data_rows * kStride, job_.data_rows * kStride);
    }
    if (phase == Phase::forward) return;
    team_.expect(stored(0).data + shape_.stored_size(), shape_.stored_size());
  }

  IB_SHARED IB_INLINE void read_rows() {
    const Tile raw = tile(at_.raw);
    const View rows{job_.characteristics, n_in_};
    team_.transpose(rows.from(month_.first_row + chunk_ * kChunk), raw, n_stocks_, n_in_);
    for (int u = team_.group(); n_stocks_ < width_ && u < n_in_; u += team_.groups()) {
      for (int n = n_stocks_ + team_.lane(); n < width_; n += Team::kLanes) raw[u][n] = 0;
    }
    input_ = raw_ = view(raw);
    team_.sync();
  }

  IB_SHARED IB_INLINE void report(int l, View units, int count) const {
    const Index row = month_.first_row + chunk_ * kChunk;
    float* to = activations(l) + row * count;
    team_.transpose(units, {to, count}, count, n_stocks_);
  }

  IB_SHARED IB_INLINE void apply_layer(Tile out) {
    if (!layer_ && job_.first_products) {
      omit_characteristic(out);
    } else {
      !layer_&& job_.characteristics ? read_rows() : read_input();
      const Weights weights{parameters_ + shape_.weights[layer_], 1, shape_.outputs[layer_]};
      team_.product(weights, n_out_, n_in_, input_, out, width_);
    }
    team_.sync();
  }

  IB_SHARED IB_INLINE void omit_characteristic(Tile out) const {
    const int j = int(job_.first_omitted + slice_.model / job_.n_seeds), units = shape_.outputs[0];
    const float* products = job_.first_products + (chunk_ * job_.n_seeds + seed()) * units * kChunk;
    const float* omitted = data_ + j * kStride;
    for (int u = team_.group(); u < n_out_; u += team_.groups()) {
      const float weight = j < n_in_ ? parameters_[j * units + u] : 0;
      each_column([&](int n) {
        const Value whole = Team::load(products + u * kChunk + n);
        Team::store(out[u] + n, whole - weight * Team::load(omitted + n));
      });
    }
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
      each_column([&](int n) {
        const Value passed = Team::load(earlier[u] + n);
        const Value slope = Team::load(input_[u] + n) > 0 ? passed : Value{};
        Team::store(kept[u] + n, slope);
        bias_slope += slope;
        scale_slope += slope * (Team::load(raw_[u] + n) - mean);
      });
      team_.add(record_ + shape_.biases[layer_ - 1] + u, bias_slope);
      team_.add(record_ + shape_.biases[layer_ - 1] + n_in_ + u, scale_slope * norms[1][u]);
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
