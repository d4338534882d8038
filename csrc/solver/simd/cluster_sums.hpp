// The CPU's ClusterSums (solver/sequential.hpp), in time proportional to a row's non-zeros.
//
// The cost of a row is first estimated for all clusters at once, in float32 and with a bound on the
// error. That nearly always leaves one cluster that can be the cheapest. Where it leaves several,
// float64 decides, so every choice is the one that float64 alone would make.
#pragma once

#include "solver/simd/packed_table.hpp"

namespace ib::IB_ISA {

// A row or a cluster: it has the mass scale · value[i] in column position[i].
struct SparseMasses {
  const Index* position;
  const double* value;
  Index count;
  double scale, weight;
};

template <class Lanes>
class SimdClusterSums {
 public:
  Lanes lanes;

  // `rows` is table.conditional_rows(), and `capacity` the most clusters.
  SimdClusterSums(runtime::Context& context, const Margins<double>& table,
                  const Compressed<double>& rows, Index capacity)
      : context_(context),
        table_(table),
        rows_(rows),
        width_(table.n_y + 1),
        masses_(capacity * width_),
        rounded_(ceil_div(capacity, kBlock) * width_ * kEntry),
        lower_(round_up(capacity, kBlock)),
        upper_(round_up(capacity, kBlock)),
        narrow_(width_ + 2 * kBlock),
        position_(width_),
        value_(width_) {}

  void assign(Span<Label> labels, Index n, double gamma) {
    n_ = n;
    gamma_ = gamma;
    for (Index i = 0; i < n * width_; ++i) masses_[i] = 0;
    for (Index x = 0; x < table_.n_x; ++x) {
      const SparseMasses row = row_of(x);
      double* const cluster = masses(labels[x]);
      for (Index i = 0; i < row.count; ++i) cluster[row.position[i]] += row.scale * row.value[i];
      cluster[table_.n_y] += row.weight;
    }
    for (Index first = 0; first < n; first += kBlock) {
      const Index count = lesser(n - first, +kBlock);
      for (Index y = 0; y < width_; ++y) {
        Floats mass{};
        for (Index lane = 0; lane < count; ++lane) mass[lane] = float(masses(first + lane)[y]);
        store(rounded(first, y), mass);
        store(rounded(first, y) + kBlock, mass * log(mass));
      }
    }
  }

  Index cheapest_for_row(Index x, Index own) {
    const SparseMasses row = row_of(x);
    bound_costs(row, own);
    const double ceiling = least_upper_bound();
    Index n_possible = 0, possible = own;
    for (Index z = 0; z < n_; ++z) {
      n_possible += lower_[z] <= ceiling;
      possible = lower_[z] <= ceiling ? z : possible;
    }
    if (n_possible == 1) return possible;
    Cheapest found{own, exact_cost(row, own, /*holds_it=*/true)};
    offer_others(row, own, ceiling, found);
    return found.cluster;
  }

  Cheapest cheapest_partner(Index z) {
    Index count = 0;
    for (Index y = 0; y < table_.n_y; ++y) {
      position_[count] = y;
      value_[count] = masses(z)[y];
      count += value_[count] > 0;
    }
    const SparseMasses cluster{position_.data(), value_.data(), count, 1, masses(z)[table_.n_y]};
    bound_costs(cluster, z);
    upper_[z] = float(kInfinity);
    Cheapest found;
    offer_others(cluster, z, least_upper_bound(), found);
    return found;
  }

  void move(Index x, Index from, Index to) {
    const SparseMasses row = row_of(x);
    add(row, from, -1);
    add(row, to, 1);
  }

  double score() const {
    double total = 0;
    for (Index z = 0; z < n_; ++z) {
      const double* const cluster = masses(z);
      const double weight = cluster[table_.n_y];
      double sum = 0;
#pragma omp simd reduction(+ : sum)
      for (Index y = 0; y < table_.n_y; ++y) sum += cluster[y] * log(cluster[y]);
      total += sum - (1 - gamma_) * weight * log(weight);
    }
    return total;
  }

 private:
  using Floats = Vector<float>;
  // Clusters go in blocks of one vector. A block's entry for a column is a, and then a ln a.
  static constexpr Index kBlock = kLanes<float>, kEntry = 2 * kBlock;
  // An estimate errs by at most these shares of the cluster's terms and of the row's weight, and by
  // what underflows.
  static constexpr float kTermError = 3e-7f, kRowError = 1e-4f, kUnderflow = 1e-28f;
  static constexpr Index kWorkPerCheck = 1 << 20;

  // The last of a cluster's `width_` numbers is its weight.
  double* masses(Index z) const { return &masses_[z * width_]; }
  float* rounded(Index z, Index y) const {
    return &rounded_[(z / kBlock * width_ + y) * kEntry + z % kBlock];
  }

  SparseMasses row_of(Index x) const {
    const Index first = rows_.start[x];
    return {&rows_.position[first], &rows_.value[first], rows_.start[x + 1] - first, table_.px[x],
            table_.px[x]};
  }

  // Sets lower_ and upper_ around each cluster's cost, less a term that is the same for all.
  void bound_costs(const SparseMasses& row, Index own) {
    work_ += (row.count + 1) * n_;
    if (work_ > kWorkPerCheck) {
      work_ = 0;
      context_.check();
    }
    float* const narrow = narrow_.data();
    for (Index i = 0; i < row.count; ++i) narrow[i] = float(row.scale * row.value[i]);
    const float weight = float(row.weight);
    Floats lane_number;
    for (int lane = 0; lane < kBlock; ++lane) lane_number[lane] = float(lane);
    for (Index first = 0; first < n_; first += kBlock) {
      // The row is added to the other clusters, and taken from its own.
      const Floats sign = lane_number == float(own - first) ? splat(-1.0f) : splat(1.0f);
      const float* const block = rounded(first, 0);
      const auto change = [&](const float* entry, float mass) {
        const Floats after = at_least(load(entry) + sign * mass, 0.0f);
        return after * log(after) - load(entry + kBlock);
      };
      Floats changes{}, terms{};
      for (Index i = 0; i < row.count; ++i) {
        const float* const entry = block + row.position[i] * kEntry;
        changes += change(entry, narrow[i]);
        terms += load(entry + kBlock);
      }
      const float* const whole = block + table_.n_y * kEntry;
      const Floats cost = sign * (float(1 - gamma_) * change(whole, weight) - changes);
      const Floats size = 2 * load(whole) - load(whole + kBlock) - terms;  // a ln a is negative
      const Floats error = kTermError * size + (kRowError * weight + kUnderflow);
      store(&lower_[first], cost - error);
      store(&upper_[first], cost + error);
    }
  }

  double least_upper_bound() const {
    float least = upper_[0];
#pragma omp simd reduction(min : least)
    for (Index z = 1; z < n_; ++z) least = lesser(upper_[z], least);
    return least;
  }

  void offer_others(const SparseMasses& row, Index own, double ceiling, Cheapest& found) const {
    for (Index z = 0; z < n_; ++z) {
      if (z == own || lower_[z] > ceiling) continue;
      found.offer(z, exact_cost(row, z, /*holds_it=*/false), row.weight);
    }
  }

  double exact_cost(const SparseMasses& row, Index z, bool holds_it) const {
    const double* const cluster = masses(z);
    const double taken = holds_it;
    Vector<double> shared{};
    for (Index i = 0; i < row.count; i += kLanes<double>) {
      Vector<double> theirs, ours;
      for (int lane = 0; lane < kLanes<double>; ++lane) {
        const Index at = lesser(i + lane, row.count - 1);
        theirs[lane] = cluster[row.position[at]];
        ours[lane] = i + lane < row.count ? row.value[at] : 0;
      }
      ours *= row.scale;
      shared += mixing_entropy(at_least(theirs - taken * ours, 0.0), ours);
    }
    const double weight = greater(cluster[table_.n_y] - taken * row.weight, 0.0);
    return merge_cost(weight, row.weight, sum_lanes(shared), gamma_);
  }

  // Adds the row to cluster z, `sign` times.
  void add(const SparseMasses& row, Index z, double sign) {
    double* const cluster = masses(z);
    float *const block = rounded(z, 0), *const narrow = narrow_.data();
    const auto add_mass = [&](Index y, double mass) {
      cluster[y] = greater(cluster[y] + sign * mass, 0.0);
      return block[y * kEntry] = float(cluster[y]);
    };
    for (Index i = 0; i < row.count; ++i)
      narrow[i] = add_mass(row.position[i], row.scale * row.value[i]);
    store(narrow + row.count, splat(add_mass(table_.n_y, row.weight)));
    for (Index i = 0; i <= row.count; i += kBlock)
      store(narrow + i, load(narrow + i) * log(load(narrow + i)));
    for (Index i = 0; i < row.count; ++i) block[row.position[i] * kEntry + kBlock] = narrow[i];
    block[table_.n_y * kEntry + kBlock] = narrow[row.count];
  }

  runtime::Context& context_;
  const Margins<double>& table_;
  const Compressed<double>& rows_;
  Index width_, n_ = 0, work_ = 0;
  double gamma_ = 0;
  runtime::Buffer<double> masses_;
  runtime::Buffer<float> rounded_, lower_, upper_, narrow_;
  runtime::Buffer<Index> position_;  // these two hold a cluster as SparseMasses
  runtime::Buffer<double> value_;
};

}  // namespace ib::IB_ISA
