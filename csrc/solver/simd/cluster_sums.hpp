// The CPU's ClusterSums (solver/sequential.hpp), in time proportional to a row's non-zeros.
//
// The cost of a row is first estimated for all clusters at once, in float32 and with a bound on the
// error. That nearly always leaves one cluster that can be the cheapest. Where it leaves several,
// float64 decides, so every choice is the one that float64 alone would make.
#pragma once

#include "solver/simd/packed_table.hpp"

namespace ib::IB_ISA {

// A number for each of four clusters. A vector holds several of these, for as many columns: whole
// vectors of clusters would be mostly empty when the clusters are few.
typedef float ClusterBlock __attribute__((vector_size(16)));

// a ln a for each.
IB_INLINE ClusterBlock block_terms(ClusterBlock mass) {
  Vector<float> wide{mass[0], mass[1], mass[2], mass[3]};
  wide *= log(wide);
  return ClusterBlock{wide[0], wide[1], wide[2], wide[3]};
}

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
        rounded_(ceil_div(capacity, kBlock) * width_),
        lower_(round_up(capacity, kBlock)),
        upper_(round_up(capacity, kBlock)),
        narrow_(width_ + kLanes<float>),
        repeated_(width_ + kLanes<float>),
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
        Block mass{};
        for (Index lane = 0; lane < count; ++lane) mass[lane] = float(masses(first + lane)[y]);
        entries(first)[y] = {mass, block_terms(mass)};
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
  using Block = ClusterBlock;
  // A block's masses a in one column, and a ln a.
  struct Entry {
    Block mass, term;
  };
  // Clusters in a block, blocks in a vector, and the columns that are gathered at once.
  static constexpr Index kBlock = 4, kColumnsPerVector = kLanes<float> / kBlock, kBatch = 256;
  // An estimate errs by at most these shares of the cluster's terms and of the row's weight, and by
  // what underflows.
  static constexpr float kTermError = 3e-7f, kRowError = 1e-4f, kUnderflow = 1e-28f;
  static constexpr Index kWorkPerCheck = 1 << 20;

  // The last of a cluster's `width_` numbers is its weight.
  double* masses(Index z) const { return &masses_[z * width_]; }
  Entry* entries(Index z) const { return &rounded_[z / kBlock * width_]; }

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
    Block* const repeated = repeated_.data();
    for (Index i = 0; i < row.count; ++i) repeated[i] = float(row.scale * row.value[i]) - Block{};
    for (Index i = 0; i < kColumnsPerVector; ++i) repeated[row.count + i] = Block{};
    const float weight = float(row.weight);
    for (Index first = 0; first < n_; first += kBlock) {
      // The row is added to the other clusters, and taken from its own.
      const Block one = 1.0f - Block{};
      const Block sign = Block{0, 1, 2, 3} == float(own - first) ? -one : one;
      const ColumnSums sums = sum_columns(row, entries(first), sign);
      const Entry whole = entries(first)[table_.n_y];
      const Block after = at_least(whole.mass + sign * weight, 0.0f);
      const Block weight_change = block_terms(after) - whole.term;
      const Block cost = sign * (float(1 - gamma_) * weight_change - sums.change);
      const Block size = 2 * whole.mass - whole.term - sums.term;  // a ln a is negative
      const Block error = kTermError * size + (kRowError * weight + kUnderflow);
      for (Index lane = 0; lane < kBlock; ++lane) {
        lower_[first + lane] = cost[lane] - error[lane];
        upper_[first + lane] = cost[lane] + error[lane];
      }
    }
  }

  struct ColumnSums {
    Block change, term;
  };

  // For one block, the sums over the row's columns of a ln a and of its change.
  ColumnSums sum_columns(const SparseMasses& row, const Entry* block, Block sign) const {
    Floats signs{}, changes{}, terms{};
    for (int lane = 0; lane < kLanes<float>; ++lane) signs[lane] = sign[lane % kBlock];
    const auto vector_at = [](const Block* at) { return load(reinterpret_cast<const float*>(at)); };
    for (Index start = 0; start < row.count; start += kBatch) {
      const Index count = lesser(row.count - start, +kBatch);
      const Index* const position = row.position + start;
      Block mass[kBatch + kColumnsPerVector], term[kBatch + kColumnsPerVector];
      for (Index i = 0; i < kColumnsPerVector; ++i) mass[count + i] = term[count + i] = Block{};
#pragma GCC unroll 4
      for (Index i = 0; i < count; ++i) {
        mass[i] = block[position[i]].mass;
        term[i] = block[position[i]].term;
      }
      for (Index i = 0; i < count; i += kColumnsPerVector) {
        const Floats added = signs * vector_at(&repeated_[start + i]);
        const Floats after = at_least(vector_at(mass + i) + added, 0.0f);
        changes += after * log(after) - vector_at(term + i);
        terms += vector_at(term + i);
      }
    }
    ColumnSums sums{};
    for (int lane = 0; lane < kLanes<float>; lane += kBlock) {
      sums.change += Block{changes[lane], changes[lane + 1], changes[lane + 2], changes[lane + 3]};
      sums.term += Block{terms[lane], terms[lane + 1], terms[lane + 2], terms[lane + 3]};
    }
    return sums;
  }

  double least_upper_bound() const {
    float least = upper_[0];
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
      Vector<double> theirs{}, ours{};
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
    Entry* const block = entries(z);
    const Index lane = z % kBlock;
    float* const narrow = narrow_.data();
    const auto add_mass = [&](Index y, double mass) {
      cluster[y] = greater(cluster[y] + sign * mass, 0.0);
      return block[y].mass[lane] = float(cluster[y]);
    };
    for (Index i = 0; i < row.count; ++i)
      narrow[i] = add_mass(row.position[i], row.scale * row.value[i]);
    store(narrow + row.count, splat(add_mass(table_.n_y, row.weight)));
    for (Index i = 0; i <= row.count; i += kLanes<float>)
      store(narrow + i, load(narrow + i) * log(load(narrow + i)));
    for (Index i = 0; i < row.count; ++i) block[row.position[i]].term[lane] = narrow[i];
    block[table_.n_y].term[lane] = narrow[row.count];
  }

  runtime::Context& context_;
  const Margins<double>& table_;
  const Compressed<double>& rows_;
  Index width_, n_ = 0, work_ = 0;
  double gamma_ = 0;
  runtime::Buffer<double> masses_;
  runtime::Buffer<Entry> rounded_;  // masses_ in float32, block by block
  runtime::Buffer<float> lower_, upper_, narrow_;
  runtime::Buffer<Block> repeated_;  // each mass of the row in hand, for every cluster of a block
  runtime::Buffer<Index> position_;  // these two hold a cluster as SparseMasses
  runtime::Buffer<double> value_;
};

}  // namespace ib::IB_ISA
