// Checks a solution for optimality and improves it, by column generation: it looks for a decoder
// with score c > 1 (solver/candidates.hpp), and makes that a new cluster.
#pragma once

#include "solver/candidate_starts.hpp"
#include "solver/onset.hpp"

namespace ib {

template <class Team>
struct ClusterAdder {
  Team& team;
  const typename Team::template Table<double>& table;
  AcceleratedIteration<Team>& clusters;
  Candidates<Team>& candidates;
  CandidateStarts<Team> starts;
  SearchEffort effort;
  Grid<double> last_plain;  // each candidate's log-decoder after its last update, before momentum
  Span<double> score, last_change;  // each candidate's ln c, and its rise in the last update
  Span<double> projected_gain;    // a hopeful guess at the fall in the objective that it will bring
  Span<double> partition_factor;  // what the clusters just added have multiplied Z(x) by
  Span<double> new_log_weight;    // ln q(z) of those clusters
  Span<Index> ranking;
  bool rough = false;  // this try may use the team's rough products

  IB_SHARED ClusterAdder(AcceleratedIteration<Team>& clusters_, Candidates<Team>& candidates_,
                         Arena& arena)
      : team(clusters_.team),
        table(clusters_.table),
        clusters(clusters_),
        candidates(candidates_),
        starts(clusters, candidates, arena),
        effort(starts.effort),
        last_plain(arena.grid<double>(effort.momentum > 0 ? candidates.capacity : 0, table.wide_y)),
        score(arena.span<double>(candidates.capacity)),
        last_change(arena.span<double>(candidates.capacity)),
        projected_gain(arena.span<double>(candidates.capacity)),
        partition_factor(arena.span<double>(table.wide_x)),
        new_log_weight(arena.span<double>(clusters.capacity)),
        ranking(arena.span<Index>(candidates.capacity)) {}

  // Returns whether it added any clusters, up to `most`. A `quick` try takes few updates.
  IB_STEP bool try_adding(std::uint64_t seed, Index most, bool quick = false) {
    starts.place(seed);
    rough = candidates.n >= kMinRoughCandidates;
    update_scores(0);
    for (int step = 0; step < (quick ? kQuickCandidateSteps : effort.steps); ++step) {
      update_decoders(lesser(effort.momentum, kCandidateRamp * step));
      update_scores(step + 1);
      if (!discard_weak(step)) break;
    }
    return add_best(most);
  }

  // From the trivial solution, above the onset: splits the one cluster in the onset's direction,
  // and returns whether `most` allowed that. A cluster that starts too light takes very long to
  // grow, so the split is halved from the widest for as long as that helps.
  IB_SHARED bool add_from_onset(Onset<Team>& onset, Index most) {
    if (most < 1) return false;
    const bool spectral = onset.stats.kind == OnsetKind::spectral;
    const Span<double> way = spectral ? onset.correlation.direction() : onset.optimum();
    const double reach = spectral ? onset.correlation.reach()
                                  : team.max(table.wide_x, [&](auto x) { return +way[x]; });
    const auto split = [&](double size) {
      clusters.start_from_encoder(2, [&](Index x, Index z) {
        const double part = table.px[x] > 0 ? size * way[x] / reach : 0.0;
        const double share = spectral ? (1 + part) / 2 : part;
        return z ? share : 1 - share;
      });
    };
    double size = 2 * kMaxSplit, best = kInfinity;
    for (int trial = 0; trial < kSplitTrials && !clusters.exhausted(); ++trial) {
      split(size / 2);
      clusters.sweep(clusters.beta, clusters.alpha);
      if (best < 0 && clusters.stats.objective > best) break;
      best = clusters.stats.objective;
      size /= 2;
    }
    split(lesser(size, kMaxSplit));
    clusters.reset();
    return true;
  }

 private:
  // Moves each candidate to the decoder r(y), and on by `momentum`.
  IB_STEP void update_decoders(double momentum) {
    if (rough) {
      team.rough_backward(table, candidates.n, candidates.ratio, candidates.joint);
    } else {
      team.backward(table, candidates.n, candidates.ratio, candidates.joint);
    }
    team.rows(candidates.n, table.wide_y, [&](Index i, auto& lanes) {
      const Span<double> joint = candidates.joint[i], state = candidates.state[i];
      if (effort.momentum == 0)
        return void(log_decoder<Team, true>(lanes, table, joint, 1.0, state));
      const Span<double> last = last_plain[i];
      const double shift = Team::log(lanes.sum(table.wide_y, [&](auto y) {
        const auto plain = Team::log(joint[y] * table.inverse_py[y] + kDecoderFloor);
        const auto move =
            momentum > 0 ? momentum * (plain - last[y]) + kCandidateExtraStep * (plain - state[y])
                         : lanes.zero();
        last[y] = plain;
        state[y] = plain + at_most(at_least(move, -kMaxCandidateMove), kMaxCandidateMove);
        return table.py[y] * Team::exp(state[y]);
      }));
      lanes.each(table.wide_y, [&](auto y) { state[y] -= shift; });
    });
  }

  // Sets each candidate's r(x), score and projected gain from its decoder.
  IB_STEP void update_scores(int step) {
    team.check();
    const double normaliser = clusters.log_weight_total();
    if (rough && starts.min_gain > kRoughScoreError * clusters.beta) {
      team.rough_forward(table, candidates.n, candidates.state, candidates.ratio);
    } else {
      team.forward(table, candidates.n, candidates.state, candidates.ratio);
    }
    team.rows(candidates.n, table.wide_x, [&](Index i, auto& lanes) {
      const auto scored = candidates.evaluate(lanes, i, clusters.beta, clusters.log_partition);
      lanes.once([&] {
        const double fresh = scored.log_total + normaliser, rise = step ? fresh - score[i] : 0;
        // Rises that shrink geometrically have this many more like the last to come.
        const double ahead =
            step > 1 && rise < last_change[i] ? rise / (last_change[i] - rise) : kInfinity;
        const double left =
            rise * lesser(effort.least_rises + effort.rises_factor * ahead, effort.most_rises);
        projected_gain[i] = (fresh + left) * Team::exp(-scored.divergence);
        score[i] = fresh;
        last_change[i] = rise;
      });
    });
  }

  // Returns whether any score is still rising. Keeps the candidates that have passed c = 1 or may
  // yet, and of two that are alike the better one.
  IB_SHARED bool discard_weak(int step) {
    const double min_gain = starts.min_gain;
    const double n_rising = team.short_sum(candidates.n, [&](Index i) {
      return projected_gain[i] > min_gain && kRisesAtRest * last_change[i] > score[i];
    });
    if (n_rising == 0) return false;
    team.each_scalar(candidates.n,
                     [&](Index i) { candidates.keep[i] = projected_gain[i] > min_gain; });
    if (n_rising > kFewCandidates && step % 2 == 0) {
      // β · KL between two decoders is about 2β times their squared Hellinger distance.
      constexpr double kTieBreak = 1e-14;  // of equal scores, the first wins
      const double radius = kSameCandidate / (2 * clusters.beta);
      const auto drop_if_duplicate = [&](Index i, Span<double> distance, auto& lanes) {
        if (projected_gain[i] <= min_gain) return;
        const double rival = lanes.max(Team::template pad<double>(candidates.n), [&](auto j) {
          const auto rank_score = score[j] - kTieBreak * lanes.position(j);
          const auto never = lanes.zero() - kInfinity;
          return pick(distance[j] < radius, pick(projected_gain[j] > min_gain, rank_score, never),
                      never);
        });
        lanes.once([&] { candidates.keep[i] = !(rival > score[i] - kTieBreak * double(i)); });
      };
      clusters.distances.compare(candidates.joint, {}, candidates.n, drop_if_duplicate);
    }
    candidates.n = compact_rows(
        team, candidates.keep, candidates.n, table.wide_x, [&](Index to, Index from, auto& lanes) {
          lanes.each(table.wide_x,
                     [&](auto x) { candidates.ratio[to][x] = candidates.ratio[from][x]; });
          lanes.each(table.wide_y,
                     [&](auto y) { candidates.state[to][y] = candidates.state[from][y]; });
          if (effort.momentum > 0)
            lanes.each(table.wide_y, [&](auto y) { last_plain[to][y] = last_plain[from][y]; });
          lanes.once([&] {
            score[to] = score[from];
            last_change[to] = last_change[from];
          });
        });
    return true;
  }

  // Returns whether any candidate became a cluster. The best go first, each near the weight ε that
  // maximises the gain Σ p(x) ln(1 − ε + ε u(x)), given those before it.
  IB_STEP bool add_best(Index most) {
    const double min_gain = starts.min_gain;
    const Span<double> px = table.px;
    const Index first = clusters.n;
    sort_descending(team, score, candidates.n, ranking);
    team.each(table.wide_x, [&](auto x) { partition_factor[x] = 1.0 + team.zero(); });
    double log_left = 0;  // ln of the share that the old clusters keep
    for (Index rank = 0;
         rank < candidates.n && clusters.n < lesser(clusters.capacity, first + most); ++rank) {
      const Index i = ranking[rank];
      if (score[i] <= min_gain) break;
      const Span<double> u = candidates.ratio[i];
      const double c = Team::exp(lesser(score[i], kMaxLogScore));
      const auto excess = [&](auto x) {
        return at_most(c * u[x] / partition_factor[x], kMaxRatio) - 1.0;
      };
      const double gradient = team.sum(table.wide_x, [&](auto x) { return px[x] * excess(x); });
      if (!(gradient > min_gain)) continue;
      const double curvature =
          team.sum(table.wide_x, [&](auto x) { return px[x] * excess(x) * excess(x); });
      const double room = (1 + gradient) * (1 + gradient) / (1 + 2 * gradient + curvature);
      if (gradient * room <= min_gain) continue;
      // Newton's step from zero, then EM steps, which mend it where u is huge.
      double share = lesser(gradient / curvature, kMaxNewtonWeight);
      for (int step = 0; step < (gradient > kSteepGradient ? kNewWeightSteps : 0); ++step) {
        share = lesser(kMaxNewWeight, share * team.sum(table.wide_x, [&](auto x) {
          const auto e = excess(x);
          return px[x] * (e + 1.0) / (1.0 + share * e);
        }));
      }
      team.each(table.wide_x, [&](auto x) {
        partition_factor[x] = (1 - share) * partition_factor[x] + share * c * u[x];
      });
      log_left += Team::log(1 - share);
      const Index z = clusters.n++;
      copy_rows(team, clusters.state.below(z), candidates.state.below(i), 1, table.wide_y);
      team.once([&] { new_log_weight[z] = Team::log(share) - log_left; });
    }
    if (clusters.n == first) return false;
    copy_rows(team, clusters.state, clusters.accepted, first, clusters.width);
    team.rows(clusters.n - first, 1, [&](Index i, auto& lanes) {
      clusters.set_log_weight(lanes, clusters.state[first + i], new_log_weight[first + i]);
    });
    clusters.reset(first);
    return true;
  }
};

}  // namespace ib
