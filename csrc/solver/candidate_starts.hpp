// Where the candidates for a new cluster start (solver/add_clusters.hpp).
//
// There are three kinds of place. A row's own decoder finds clusters that should split,
// and rows that are badly served. A point between two neighbouring clusters finds one that should
// lie between them. A row blurred toward p(y) finds broad clusters.
#pragma once

#include "solver/accelerated_iteration.hpp"
#include "solver/candidates.hpp"

namespace ib {

template <class Team>
struct CandidateStarts {
  Team& team;
  const typename Team::template Table<double>& table;
  AcceleratedIteration<Team>& clusters;
  Candidates<Team>& candidates;
  SearchEffort effort;
  Span<double> own_log_score;  // ln of each row's term in the c of a candidate that starts there
  bool thorough = false;       // look at more rows
  double min_gain = 0;         // the least gain for which to keep a candidate; `place` sets it

  IB_SHARED CandidateStarts(AcceleratedIteration<Team>& clusters_, Candidates<Team>& candidates_,
                            Arena& arena)
      : team(clusters_.team),
        table(clusters_.table),
        clusters(clusters_),
        candidates(candidates_),
        effort(search_effort(is_large(table))),
        own_log_score(arena.span<double>(table.wide_x)) {}

  // Sets the candidates' count and their log-decoders, for the solution of the last sweep.
  IB_SHARED void place(std::uint64_t seed) {
    const Index affordable = lesser(kBlurredBudgetX / table.n_x, kBlurredBudgetY / table.n_y);
    const Index broad =
        greater(lesser(lesser(kBlurredPerRow * table.n_x, affordable), kMaxBlurred), kMinBlurred);
    const Index rows =
        choose_rows(seed, candidates.capacity - broad -
                              lesser(clusters.n, (candidates.capacity - broad) / kPairsOneIn));
    const Index pairs = choose_pairs(rows, candidates.capacity - broad - rows);
    candidates.n = rows + pairs + broad;
    team.rows(candidates.n, table.wide_y, [&](Index i, auto& lanes) {
      const double chance = random_unit(seed + 1, i);
      const Span<double> out = candidates.state[i];
      if (i < rows) return candidates.seed(lanes, candidates.source[i], 0, out);
      if (i < rows + pairs) {
        const Index a = candidates.source[i], b = clusters.partner[a];
        const double blur = kMaxPairBlur * chance;
        const double scale_a = (1 - blur) / 2 / clusters.weight[a];
        const double scale_b = (1 - blur) / 2 / clusters.weight[b];
        return lanes.each(table.wide_y, [&](auto y) {
          const auto mixed = scale_a * clusters.joint[a][y] + scale_b * clusters.joint[b][y];
          out[y] = Team::log(mixed * table.inverse_py[y] + (blur + kDecoderFloor));
        });
      }
      constexpr Index kPrimeStride = 1000003;  // visits every row before it repeats one
      const Index turn = i - rows - pairs;
      const Index x = Index((seed % table.n_x + turn * kPrimeStride) % table.n_x);
      candidates.seed(lanes, x, turn == 0 ? 1.0 : kMinBlur + kBlurRange * chance, out);
    });
  }

  // How many rows have a cluster to themselves, or would gain by one.
  IB_SHARED Index count_lone_rows() {
    score_rows();
    return Index(team.sum(table.wide_x, [&](auto x) {
      return pick(own_log_score[x] > kOwnClusterLow, team.zero() + 1.0, team.zero());
    }));
  }

  // How many rows would gain by a cluster to themselves, beside the trivial solution.
  IB_SHARED Index count_distinct_rows() {
    candidates.measure_rows();
    return Index(team.sum(table.wide_x, [&](auto x) {
      const auto log_score = Team::log(+table.px[x]) + clusters.beta * candidates.row_divergence[x];
      return pick(log_score > 0.0, team.zero() + 1.0, team.zero());
    }));
  }

 private:
  IB_SHARED void score_rows() {
    candidates.measure_rows();
    const double offset = clusters.log_weight_total(), beta = clusters.beta;
    team.each(table.wide_x, [&](auto x) {
      own_log_score[x] = Team::log(table.px[x]) + beta * candidates.row_divergence[x] + offset -
                         clusters.log_partition[x];
    });
  }

  // Rules out the rows that `has_cluster`, unless they would plainly gain by another. Returns how
  // many are ruled out in all.
  template <class HasCluster>
  IB_SHARED Index rule_out_rows(const HasCluster& has_cluster) {
    return Index(team.sum(table.wide_x, [&](auto x) {
      const auto own = +own_log_score[x];
      const auto none = team.zero();
      own_log_score[x] =
          pick(has_cluster(x), pick(own > kOwnClusterHigh, own, none - kRuledOut), own);
      return pick(own_log_score[x] <= -kRuledOut, none + 1.0, none);
    }));
  }

  // A candidate from the row that makes up much of a cluster would only find that cluster again.
  IB_SHARED Index rule_out_main_rows() {
    return rule_out_rows([&](auto x) {
      auto excess = team.zero() - 1.0;
      for (Index z = 0; z < clusters.n; ++z) {
        const auto own = table.px[x] * clusters.encoder[z][x] - kMainRowShare * clusters.weight[z];
        excess = pick(own > excess, own, excess);
      }
      return excess > 0.0;
    });
  }

  // Lists in candidates.source the rows worth a candidate, and returns how many.
  IB_SHARED Index choose_rows(std::uint64_t seed, Index room) {
    score_rows();
    Index taken = rule_out_rows([&](auto x) { return own_log_score[x] > kOwnClusterLow; });
    const Index shared = greater(clusters.n - taken, Index(0));
    const Index per_cluster = thorough ? kThoroughRowsPerCluster : effort.rows_per_cluster;
    Index wanted = kRowCandidates + per_cluster * shared;
    min_gain = clusters.min_growth_gain() * effort.gain_share;
    if (clusters.limit >= table.n_x) {
      // Rare rows that need clusters of their own can each gain less than that, and much
      // together.
      const double unserved = team.sum(
          table.wide_x, [&](auto x) { return table.px[x] * at_least(own_log_score[x], 0.0); });
      if (unserved > kRareRowsShare * min_gain) {
        min_gain = lesser(min_gain, kRareRowTolerances * clusters.tolerance());
        wanted += Index(team.sum(table.wide_x, [&](auto x) {
          return pick(table.px[x] * own_log_score[x] > min_gain, team.zero() + 1.0, team.zero());
        }));
      }
    }
    wanted = lesser(wanted, room);
    if (is_large(table) && !thorough) taken = rule_out_main_rows();
    if (table.n_x - taken > wanted) {
      // Some are the worst served; the rest are drawn in proportion to p(x).
      candidates.choose_rows(wanted, [&](Index i, Index x) {
        const bool by_need = (i + seed) % kWorstServedOneIn == 0 || own_log_score[x] <= -kRuledOut;
        return by_need                ? own_log_score[x]
               : own_log_score[x] > 0 ? own_log_score[x]
                                      : Team::log(random_unit(seed, x)) / table.px[x];
      });
      return wanted;
    }
    team.once([&] {
      for (Index x = 0, i = 0; x < table.n_x; ++x) {
        if (!(own_log_score[x] <= -kRuledOut)) candidates.source[i++] = x;
      }
    });
    return table.n_x - taken;
  }

  // Appends to candidates.source the clusters that are close to merging with their partners.
  IB_SHARED Index choose_pairs(Index first, Index room) {
    if (!clusters.partners_known) return 0;
    const auto close = [&](Index z) {
      const Index other = clusters.partner[z];
      const double total = clusters.weight[z] + clusters.weight[other];
      const bool repeated = other < z && clusters.partner[other] == z;
      const double least = lesser(clusters.weight[z], clusters.weight[other]);
      return !repeated &&
             clusters.merge_gain[z] > -kCloseLoss * lesser(total, kCloseWeights * least);
    };
    const Index count = lesser(Index(team.short_sum(clusters.n, close)), greater(room, Index(0)));
    team.once([&] {
      for (Index z = 0, i = 0; i < count; ++z) {
        if (close(z)) candidates.source[first + i++] = z;
      }
    });
    return count;
  }
};

}  // namespace ib
