// The Information Bottleneck iteration (Blahut–Arimoto): a set of clusters, one sweep, and the
// textbook loop. A sweep finds the encoder q(z|x) from the decoders, and new decoders from that.
//
// A *state* has a row for each cluster: the log-decoder ℓ(z,y) = ln[q(y|z) / p(y)], then ln q(z).
#pragma once

#include "solver/heuristics.hpp"
#include "solver/options.hpp"
#include "solver/team.hpp"

namespace ib {

// The textbook iteration has no floor. These stand in for ln 0 without making 0 · ln 0 a NaN.
template <class T>
constexpr T kLogZeroDecoder = T(-1e20);
template <class T>
constexpr T kLogZeroWeight = T(-1e36);
// A softmax stops at these, short of overflow: the largest 1 / α, and the least shifted logit.
constexpr double kMaxInverseAlpha = 1e30, kMinLogit = -1000;
// Probabilities below this count as zero, so that their inverses are finite.
template <class T>
constexpr T kNegligible = sizeof(T) == 8 ? T(1e-290) : T(1e-36);

// Whether sweeps cost enough for the solver to take its shortcuts.
IB_SHARED inline bool is_large(const Margins<double>& table) {
  return table.n_x >= kLargeRows && table.n_x * table.n_y >= kLargeEntries;
}

// From a row J(z,·) of total `weight`, writes ℓ(z,·) and returns Σ_y J ℓ.
template <class Team, bool Floored, class Lanes, class T>
IB_SHARED IB_INLINE double log_decoder(Lanes& lanes, const Margins<T>& table, Span<T> joint,
                                       double weight, Span<T> out) {
  const T scale = weight > kNegligible<T> ? T(1 / weight) : T(0);
  const Span<T> inverse_py = table.inverse_py;
  return lanes.sum(table.wide_y, [&](auto y) {
    const auto ratio = joint[y] * scale * inverse_py[y];
    if constexpr (Floored) {
      return joint[y] * (out[y] = Team::log(ratio + T(kDecoderFloor)));
    } else {
      const auto logarithm = Team::log(ratio);
      out[y] = pick(ratio > T(0), logarithm, kLogZeroDecoder<T> + logarithm);
      return joint[y] * logarithm;
    }
  });
}

template <class Team, class T, bool Floored>
IB_SHARED IB_INLINE double log_weight_of(double weight) {
  return Floored || weight > kNegligible<T> ? Team::log(weight) : double(kLogZeroWeight<T>);
}

// The clusters of one problem. If `Floored`, no decoder falls below kDecoderFloor.
// After `sweep`, `encoder`, `joint`, `weight` and the stats describe one and the same solution,
// which `state` reproduces, and `next` holds the state that the plain iteration would move to.
template <class Team, class T, bool Floored>
struct Clusters {
  using Table = typename Team::template Table<T>;

  Team& team;
  const Table& table;
  Index capacity;
  Index width;  // of a state row: the padded columns, then ln q(z) and its padding
  Grid<T> state, next, encoder, joint;
  Span<T> log_partition;
  Span<double> weight, relevance;  // q(z), and each cluster's part of I(Y;Z)
  Span<Index> order;               // in which results list the clusters
  Index n = 0;
  Stats stats;

  IB_SHARED Clusters(Team& team_, const Table& table_, Arena& arena, Index capacity_)
      : team(team_),
        table(table_),
        capacity(capacity_),
        width(table.wide_y + Team::template pad<T>(1)),
        state(arena.grid<T>(capacity, width)),
        next(arena.grid<T>(capacity, width)),
        encoder(arena.grid<T>(capacity, table.wide_x)),
        joint(arena.grid<T>(capacity, table.wide_y)),
        log_partition(arena.span<T>(table.wide_x)),
        weight(arena.span<double>(capacity)),
        relevance(arena.span<double>(capacity)),
        order(arena.span<Index>(capacity)) {}

  template <class Lanes>
  IB_SHARED IB_INLINE void set_log_weight(Lanes& lanes, Span<T> row, double value) const {
    const Span<T> tail = row.from(table.wide_y);
    lanes.each(width - table.wide_y, [&](auto i) { tail[i] = T(value) + decltype(+tail[i]){}; });
  }

  // Returns H(Z), and sets the weights, the relevance and the state `out` from `joint`.
  IB_SHARED double decode(Grid<T> out) {
    team.rows(n, table.wide_y, [&](Index z, auto& lanes) {
      const Span<T> row = joint[z];
      const double total = lanes.sum(table.wide_y, [&](auto y) { return row[y]; });
      const double share = log_decoder<Team, Floored>(lanes, table, row, total, out[z]);
      set_log_weight(lanes, out[z], log_weight_of<Team, T, Floored>(total));
      lanes.once([&] {
        weight[z] = total;
        relevance[z] = share;
      });
    });
    stats.relevance = team.short_sum(n, [&](Index z) { return relevance[z]; });
    return -team.short_sum(n, [&](Index z) {
      return weight[z] > kNegligible<T> ? weight[z] * out[z][table.wide_y] : 0.0;
    });
  }

  IB_SHARED void sweep(double beta, double alpha, bool continues = false) {
    team.check();
    const double conditional_entropy = team.sweep(
        table, Sweep<T>{n, beta, alpha, state, encoder, joint, log_partition, continues});
    const double entropy = decode(next);
    stats.count_sweep(n, entropy, conditional_entropy, beta, alpha);
  }

  // Starts from the encoder q(z|x) ∝ entry(x, z). The entries of each x must not all be zero.
  template <class Entry>
  IB_SHARED void start_from_encoder(Index n_clusters, const Entry& entry) {
    n = n_clusters;
    constexpr Index kStrip = 16;
    team.rows(ceil_div(table.wide_x, kStrip), n * kStrip, [&](Index strip, auto& lanes) {
      const Index first = strip * kStrip;
      lanes.each_scalar(lesser(kStrip, table.wide_x - first), [&](Index offset) {
        const Index x = first + offset;
        double total = 0;
        for (Index z = 0; z < n && x < table.n_x; ++z) total += entry(x, z);
        const double scale = total > 0 ? 1 / total : 0.0;
        for (Index z = 0; z < n; ++z) encoder[z][x] = total > 0 ? T(entry(x, z) * scale) : T(0);
      });
    });
    team.backward(table, n, encoder, joint);
    decode(state);
  }

  IB_SHARED void start_at_random(Index n_clusters, std::uint64_t seed) {
    start_from_encoder(n_clusters,
                       [=](Index x, Index z) { return random_unit(seed, x * n_clusters + z); });
  }

  // Starts from rows of n_y + 1 numbers, as `write_state` leaves them.
  template <class Stored>
  IB_SHARED void start_from_state(Index n_clusters, Matrix<Stored> stored) {
    n = n_clusters;
    team.rows(n, table.wide_y / 8, [&](Index z, auto& lanes) {
      const Span<T> row = state[z];
      lanes.each_scalar(width, [&](Index y) {
        row[y] = y < table.n_y      ? T(stored[z][y])
                 : y < table.wide_y ? T(0)
                                    : T(stored[z][table.n_y]);
      });
    });
  }

  template <class Stored>
  IB_SHARED void write_state(Matrix<Stored> out) {
    team.rows(n, table.n_y / 8, [&](Index z, auto& lanes) {
      const Span<T> row = state[order[z]];
      lanes.each_scalar(table.n_y, [&](Index y) { out[z][y] = Stored(row[y]); });
      lanes.once([&] { out[z][table.n_y] = Stored(row[table.wide_y]); });
    });
  }

  // The encoder (X by Z), the decoder (Z by Y; p(y) for an empty cluster) and the marginal.
  template <class Out>
  IB_SHARED void write_solution(Matrix<Out> out_encoder, Matrix<Out> out_decoder, Out* marginal) {
    constexpr Index kStrip = 16;
    team.rows(ceil_div(table.n_x, kStrip), n * kStrip / 2, [&](Index strip, auto& lanes) {
      const Index first = strip * kStrip, last = lesser(first + kStrip, table.n_x);
      lanes.each_scalar(n, [&](Index z) {
        const Span<T> row = encoder[order[z]];
        for (Index x = first; x < last; ++x) out_encoder[x][z] = Out(row[x]);
      });
    });
    team.rows(n, table.n_y / 4, [&](Index z, auto& lanes) {
      const double total = weight[order[z]];
      const bool has_mass = total > kNegligible<T>;
      const Span<T> row = has_mass ? joint[order[z]] : table.py;
      const double scale = has_mass ? 1 / total : 1.0;
      lanes.each_scalar(table.n_y, [&](Index y) { out_decoder[z][y] = Out(row[y] * scale); });
      lanes.once([&] { marginal[z] = Out(total); });
    });
  }

  IB_SHARED void advance() {
    const Grid<T> spare = state;
    state = next;
    next = spare;
  }

  // Textbook sweeps from `state`, until the objective changes by less than the tolerance.
  IB_SHARED void iterate(double beta, const SolverOptions& options) {
    stats = {};
    for (double before = kInfinity;; advance()) {
      sweep(beta, options.alpha);
      if (stats.ends_textbook(before, options)) break;
      before = stats.objective;
    }
    keep_order();
  }

  IB_SHARED void keep_order() {
    team.each_scalar(n, [&](Index z) { order[z] = z; });
  }
};

}  // namespace ib
