// The learning onset, the least β at which an encoder beats the trivial one. It is the infimum over
// r of the quotient KL[r(x) ‖ p(x)] / KL[r(y) ‖ p(y)] (Ngampruetikorn and Schwab's Algorithm 2).
//
// A candidate starts at each vertex r = δ_x and is updated at β = its own quotient, which can only
// fall. Candidates have momentum, and leave once they converge, coincide, or cannot catch the best.
// As r → p the quotient tends to 1/ρ² at best, where ρ is the maximal correlation.
#pragma once

#include "solver/decoder_distances.hpp"
#include "solver/max_correlation.hpp"
#include "solver/onset_expansion.hpp"

namespace ib {

enum class OnsetKind { never, spectral, continuous, jump };
constexpr const char* kOnsetKindNames[] = {"never", "spectral", "continuous", "jump"};

// A ρ below this is rounding in the table's entries: X and Y are independent.
template <class T>
constexpr double kLeastCorrelation = sizeof(T) == 8 ? 1e-14 : 2e-7;

struct OnsetOptions {
  double tolerance = 1e-13;  // on the quotient's relative change in one step
  Index max_iter = 20000;
  double least_correlation = kLeastCorrelation<double>;
};

// OnsetStats travel as a row of doubles. Python names the columns from this list.
constexpr const char* kOnsetStatsNames[] = {"beta", "kappa", "max_correlation", "slope",
                                            "kind", "tied",  "converged",       "bend"};
constexpr int kOnsetStatsColumns = sizeof kOnsetStatsNames / sizeof *kOnsetStatsNames;

struct OnsetStats {
  double beta = kInfinity, kappa = 0, max_correlation = 0;
  double slope = 0, bend = 0;  // see solver/onset_expansion.hpp; 0 where they are not known
  OnsetKind kind = OnsetKind::never;
  bool tied = false;  // several distinct r attain β_c
  bool converged = true;
  Index n_iter = 0;

  IB_SHARED void write(double* row) const {
    const double values[kOnsetStatsColumns] = {
        beta, kappa, max_correlation, slope, double(int(kind)), double(tied), double(converged),
        bend};
    for (int i = 0; i < kOnsetStatsColumns; ++i) row[i] = values[i];
  }
};

// One for every vertex, or for as many as fit.
IB_SHARED inline Index onset_candidate_count(Index n_x, Index n_y) {
  const Index affordable = greater(kOnsetEntries / (n_x + n_y), kMinOnsetCandidates);
  return greater(lesser(n_x, affordable), kSpectralStarts);
}

template <class Team>
struct Onset {
  using Table = typename Team::template Table<double>;

  Team& team;
  const Table& table;
  Candidates<Team>& candidates;
  DecoderDistances<Team>& distances;
  MaxCorrelation<Team> correlation;
  Grid<double> accepted;  // each candidate's best log-decoder
  Grid<double> settled;   // r(x) / p(x) of candidates that settled on the best quotient
  Span<double> quotient, last_change;  // each candidate's, and its fall in the last step
  Span<double> run;                    // its steps since the momentum restarted
  Span<double> complexity, peak;       // its KL[r(x) ‖ p(x)], and its largest r(x) / p(x)
  Span<double> share, mixture;         // scratch for optima_mix_to_marginal
  Index n_settled = 0, best_settled = 0;
  double best = kInfinity, settled_quotient = kInfinity, spectral = kInfinity;
  OnsetStats stats;

  IB_SHARED Onset(Team& team_, const Table& table_, Arena& arena, Candidates<Team>& candidates_,
                  DecoderDistances<Team>& distances_)
      : team(team_),
        table(table_),
        candidates(candidates_),
        distances(distances_),
        correlation(team, table, arena),
        accepted(arena.grid<double>(candidates.capacity, table.wide_y)),
        settled(arena.grid<double>(candidates.capacity, table.wide_x)),
        quotient(arena.span<double>(candidates.capacity)),
        last_change(arena.span<double>(candidates.capacity)),
        run(arena.span<double>(candidates.capacity)),
        complexity(arena.span<double>(candidates.capacity)),
        peak(arena.span<double>(candidates.capacity)),
        share(arena.span<double>(candidates.capacity)),
        mixture(arena.span<double>(table.wide_x)) {}

  // r(x) / p(x) at the onset, unless it is spectral or never comes.
  IB_SHARED Span<double> optimum() const { return settled[best_settled]; }

  IB_SHARED void find(const OnsetOptions& options) {
    stats = {};
    n_settled = 0;
    settled_quotient = kInfinity;
    const double square = correlation.squared_correlation();
    if (square <= options.least_correlation * options.least_correlation) return;
    stats.max_correlation = Team::sqrt(square);
    stats.converged = correlation.converged;
    best = spectral = 1 / square;
    start_at_vertices();
    descend(options);
    if (settled_quotient > kWellBelowSpectral * spectral) {
      start_near_marginal();
      descend(options);
    }
    stats.beta = greater(lesser(settled_quotient, spectral), 1.0);
    stats.kind = OnsetKind::spectral;
    if (n_settled > 0) return classify(options);
    if (is_binary_symmetric(square)) stats.slope = 1.5 * square * square / (1 - square);
  }

  template <class Out>
  IB_SHARED void write_r(Out* r) {
    team.rows(1, table.n_x, [&](Index, auto& lanes) {
      lanes.each_scalar(table.n_x, [&](Index x) {
        r[x] = Out(table.px[x] * (n_settled > 0 ? optimum()[x] : 1.0));
      });
    });
  }

 private:
  // How far another quotient may be from this one and still tie. On a nearly noiseless table all
  // quotients are near 1, and their differences shrink with their distance from it.
  static IB_SHARED IB_INLINE double tie(double value) {
    return kTiedQuotients * (value - 1) + kTieRounding;
  }

  // The relative rounding error of a quotient with this denominator.
  static IB_SHARED IB_INLINE double quotient_rounding(double divergence) {
    return kQuotientRounding * (1 + 1 / Team::sqrt(greater(divergence, kZeroRelevance)));
  }

  // Whether candidate i is an r other than p. Near p every quotient is near 1/ρ², so there only
  // one that is clearly lower counts.
  IB_SHARED bool differs_from_marginal(Index i) const {
    if (peak[i] >= kCollapsingPeak) return true;
    return peak[i] > kMarginalPeak &&
           quotient[i] < spectral * (1 - quotient_rounding(complexity[i]));
  }

  template <class Lanes>
  IB_SHARED IB_INLINE void start_candidate(Lanes& lanes, Index i, double beta) const {
    const Span<double> from = candidates.state[i], to = accepted[i];
    lanes.each(table.wide_y, [&](auto y) { to[y] = from[y]; });
    lanes.once([&] {
      quotient[i] = beta;
      run[i] = 0;
    });
  }

  IB_SHARED void start_at_vertices() {
    candidates.measure_rows();
    const auto at_vertex = [&](Index x) {
      const double row_divergence = candidates.row_divergence[x];
      const bool informative = table.px[x] > 0 && table.px[x] < 1 && row_divergence > 0;
      return informative
                 ? lesser(-Team::log(table.px[x]) / row_divergence, kMaxVertexQuotient * spectral)
                 : spectral;
    };
    candidates.choose_rows(lesser(candidates.capacity, table.n_x), [&](Index i, Index x) {
      if (i % 2) return random_unit(/*seed=*/2, x);  // half at random, half by their quotients
      return candidates.row_divergence[x] > 0 ? -at_vertex(x) : -kRuledOut;
    });
    team.rows(candidates.n, table.wide_y, [&](Index i, auto& lanes) {
      candidates.seed(lanes, candidates.source[i], 0, candidates.state[i]);
      start_candidate(lanes, i, at_vertex(candidates.source[i]));
    });
  }

  // An optimum can lie too close to p for any vertex to find it, along the eigenfunction.
  IB_SHARED void start_near_marginal() {
    const Span<double> f = correlation.direction();
    const double reach = correlation.reach();
    candidates.n = kSpectralStarts;
    team.rows(candidates.n, table.wide_x, [&](Index i, auto& lanes) {
      const double distance = i < 2 ? kFarStart : i < 4 ? kMiddleStart : kNearStart;
      const double step = (i % 2 ? 1 : -1) * distance / reach;
      lanes.each(table.wide_x, [&](auto x) { candidates.ratio[i][x] = 1.0 + step * f[x]; });
    });
    team.backward(table, candidates.n, candidates.ratio, candidates.joint);
    team.rows(candidates.n, table.wide_y, [&](Index i, auto& lanes) {
      log_decoder<Team, true>(lanes, table, candidates.joint[i], 1.0, candidates.state[i]);
      start_candidate(lanes, i, spectral);
    });
  }

  // One update of every candidate. Afterwards last_change is the fall in the quotient, or −1 if
  // momentum overshot and the candidate went back to its best decoder.
  IB_SHARED void step(bool first) {
    team.check();
    team.forward(table, candidates.n, candidates.state, candidates.ratio);
    team.rows(candidates.n, table.wide_x, [&](Index i, auto& lanes) {
      const auto scored = candidates.evaluate(lanes, i, quotient[i], {});
      const Span<double> u = candidates.ratio[i];
      const double divergence = scored.divergence > kSmallDivergence
                                    ? scored.divergence
                                    : lanes.sum(table.wide_x, [&](auto x) {
                                        return divergence_term(table.px[x], u[x], Team::log(u[x]));
                                      });
      lanes.once([&] {
        complexity[i] = divergence;
        peak[i] = scored.peak;
      });
    });
    team.backward(table, candidates.n, candidates.ratio, candidates.joint);
    team.rows(candidates.n, 2 * table.wide_y, [&](Index i, auto& lanes) {
      const Span<double> state = candidates.state[i], old = accepted[i];
      const double relevance = output_divergence(lanes, candidates.joint[i], state);
      const bool distinct = relevance > kZeroRelevance && complexity[i] > kZeroComplexity;
      const double fresh = distinct ? complexity[i] / relevance : 2 * spectral + quotient[i];
      const double steps = run[i], before = quotient[i];
      const double rounding = quotient_rounding(relevance);
      if (steps > 1 && fresh > before * (1 + (distinct ? rounding : 0.0))) {
        lanes.each(table.wide_y, [&](auto y) { state[y] = old[y]; });
        lanes.once([&] {
          run[i] = 0;
          last_change[i] = -1;
        });
        return;
      }
      // Near p(x) the quotient is nearly flat along the amplitude. Momentum that grows past one
      // crosses that in steps logarithmic in the distance, and an overshoot restarts it.
      const double momentum =
          lesser(steps / (steps + kMomentumDelay) + steps / kMomentumRamp, kMaxMomentum);
      const double tail_rise = lanes.max(table.wide_y, [&](auto y) {
        const auto plain = state[y], move = plain - old[y];
        state[y] = plain + momentum * move;
        old[y] = plain;
        return pick(plain < kLogTail, move, lanes.zero());
      });
      lanes.once([&] {
        quotient[i] = fresh;
        run[i] = first ? 0 : steps + 1;
        // The first β need not be the quotient of any r, so a rise from it settles nothing.
        last_change[i] = greater(before - fresh, first && distinct ? fresh - before : 0.0);
        if (tail_rise > kTailRise) last_change[i] = fresh;
      });
    });
    ++stats.n_iter;
  }

  template <class Lanes>
  IB_SHARED IB_INLINE double output_divergence(Lanes& lanes, Span<double> ry,
                                               Span<double> log_ratio) const {
    return lanes.sum(table.wide_y, [&](auto y) {
      const auto ratio = ry[y] * table.inverse_py[y];
      log_ratio[y] = Team::log(at_least(ratio, kDecoderFloor));
      return divergence_term(table.py[y], ratio, log_ratio[y]);
    });
  }

  // Updates the candidates until none is left, and keeps those that converge on the best quotient.
  IB_SHARED void descend(const OnsetOptions& options) {
    const Span<Index> keep = candidates.keep;
    for (Index turn = 0; candidates.n > 0; ++turn) {
      step(turn == 0);
      const bool last = turn + 1 >= options.max_iter;
      best = lesser(best, -team.short_max(candidates.n, [&](Index i) { return -quotient[i]; }));
      // The slower the iteration has been, the more distance a small step can hide.
      // Near p(x) it is so slow that only momentum reveals whether a candidate still moves.
      const auto at_rest = [&](Index i) {
        if (peak[i] < kFlatPeak && peak[i] > kMarginalPeak && run[i] < kFlatSteps) return false;
        return last_change[i] >= 0 &&
               last_change[i] * double(1 + turn) <= options.tolerance * quotient[i];
      };
      const bool any = last || team.short_sum(candidates.n, at_rest) > 0;
      for (Index i = 0; any && i < candidates.n; ++i) {
        if (last_change[i] < 0 || !(last || at_rest(i))) continue;
        stats.converged = stats.converged && at_rest(i);
        if (quotient[i] <= best + tie(best) && differs_from_marginal(i)) keep_optimum(i);
      }
      if (last) return;
      team.each_scalar(candidates.n, [&](Index i) {
        const double lag = quotient[i] - best - tie(best);
        const bool collapsing = peak[i] < kCollapsingPeak && quotient[i] > spectral + tie(spectral);
        // On a nearly noiseless table a step covers only about the share β − 1 of the way.
        const double speed = best - 1 > kUnitRounding ? lesser(1.0, (best - 1) / kFlatGain) : 1.0;
        const bool too_far_behind = run[i] > 1 && speed * lag > kMaxLagSteps * last_change[i];
        keep[i] = last_change[i] < 0 || !(at_rest(i) || collapsing || too_far_behind);
      });
      if (candidates.n > kManyCandidates && turn % kDuplicatePeriod == 2) drop_duplicates();
      candidates.n = compact_rows(team, keep, candidates.n, table.wide_y,
                                  [&](Index to, Index from, auto& lanes) {
                                    lanes.each(table.wide_y, [&](auto y) {
                                      candidates.state[to][y] = candidates.state[from][y];
                                      accepted[to][y] = accepted[from][y];
                                    });
                                    lanes.once([&] {
                                      quotient[to] = quotient[from];
                                      run[to] = run[from];
                                    });
                                  });
    }
  }

  // A candidate right beside a better one would only follow it. Exact ties stay: they may be
  // symmetry.
  IB_SHARED void drop_duplicates() {
    distances.compare(
        candidates.joint, {}, candidates.n, [&](Index i, Span<double> distance, auto& lanes) {
          const double radius = kDuplicateRadius * distances.norm[i];
          const double better = quotient[i] - kExactTie * tie(quotient[i]);
          lanes.each_scalar(candidates.n, [&](Index j) {
            if (last_change[j] < 0 || quotient[j] >= better) distance[j] = kInfinity;
          });
          lanes.once([] {});  // a barrier
          const double nearest = -lanes.max(Team::template pad<double>(candidates.n),
                                            [&](auto j) { return -distance[j]; });
          lanes.once([&] {
            candidates.keep[i] = candidates.keep[i] && (last_change[i] < 0 || nearest > radius);
          });
        });
  }

  IB_SHARED void keep_optimum(Index i) {
    if (quotient[i] + tie(quotient[i]) < settled_quotient) n_settled = 0;
    if (n_settled == candidates.capacity) return;
    if (n_settled == 0 || quotient[i] < settled_quotient) {
      settled_quotient = quotient[i];
      best_settled = n_settled;
    }
    copy_rows(team, settled.below(n_settled++), candidates.ratio.below(i), 1, table.wide_x);
  }

  // Sets the kind, κ and the expansion of an onset that some r other than p attains.
  IB_SHARED void classify(const OnsetOptions& options) {
    const Span<double> u = optimum(), px = table.px, ry = candidates.joint[0];
    team.backward(table, 1, settled.below(best_settled), candidates.joint);
    const double divergence = output_divergence(team, ry, candidates.state[0]);
    const double input_chi =
        team.sum(table.wide_x, [&](auto x) { return px[x] * (u[x] - 1.0) * (u[x] - 1.0); });
    const double output_chi = team.sum(table.wide_y, [&](auto y) {
      return (ry[y] - table.py[y]) * table.inverse_py[y] * (ry[y] - table.py[y]);
    });
    stats.kappa = input_chi - stats.beta * output_chi;
    if (stats.kappa < kMomentRounding * input_chi) stats.kappa = 0;
    for (Index i = 0; i < n_settled && !stats.tied; ++i) {
      const Span<double> other = settled[i];
      const double distance = team.sum(
          table.wide_x, [&](auto x) { return px[x] * (u[x] - other[x]) * (u[x] - other[x]); });
      stats.tied = distance > kSameOptimum * input_chi;
    }
    // β_c = 1 only when the table falls into blocks, each of which is an optimum.
    const bool jumps = stats.beta < 1 + kUnitRounding || (stats.tied && optima_mix_to_marginal());
    stats.kind = jumps ? OnsetKind::jump : OnsetKind::continuous;
    if (!jumps && !stats.tied && stats.kappa > 0) {
      const double omega = divergence / stats.kappa;
      stats.slope = omega * divergence;
      // As the onset nears a spectral one, the bend's terms cancel down to the error in r.
      const double least_kappa =
          kMinKappaFactor * Team::sqrt(greater(options.tolerance, kFinestTolerance));
      if (stats.kappa < least_kappa || !stats.converged) return;
      stats.bend = OnsetExpansion<Team>{team, table, candidates, u, stats.beta}.bend(
          omega, stats.kappa, output_chi);
    }
  }

  // Whether the table is a binary symmetric channel, apart from repeated or empty rows and columns.
  // Then the eigenfunction f and E[f | Y] / ρ are both ±1, and f alone explains I(X;Y).
  IB_SHARED bool is_binary_symmetric(double square) {
    const Span<double> f = correlation.direction(), g = candidates.joint[0], px = table.px;
    const double fourth =
        team.sum(table.wide_x, [&](auto x) { return px[x] * f[x] * f[x] * f[x] * f[x]; });
    if (fourth > 1 + kMomentRounding || square > 1 - kUnitRounding) return false;
    team.backward(table, 1, correlation.basis, candidates.joint);
    const double output_fourth = team.sum(table.wide_y, [&](auto y) {
      const auto mean = g[y] * table.inverse_py[y];
      return g[y] * mean * mean * mean;
    });
    const double up = 1 + stats.max_correlation, down = 2 - up;
    const double explained = (up * Team::log(up) + down * Team::log(down)) / 2;
    return output_fourth < square * square * (1 + kMomentRounding) &&
           candidates.information() < explained * (1 + kInformationRounding) + kObjectiveRounding;
  }

  // Fits p(x) as a mixture of the settled r by EM, and asks whether the fit is exact.
  IB_SHARED bool optima_mix_to_marginal() {
    team.once([&] {
      for (Index i = 0; i < n_settled; ++i) share[i] = 1.0 / double(n_settled);
    });
    double before = kInfinity;
    for (int turn = 0; turn < kMixtureSteps; ++turn) {
      const double misfit = team.sum(table.wide_x, [&](auto x) {
        auto total = share[0] * settled[0][x] + kTinyWeight;
        for (Index i = 1; i < n_settled; ++i) total += share[i] * settled[i][x];
        mixture[x] = table.px[x] / total;
        return -table.px[x] * Team::log(total);
      });
      if (misfit < kExactMixture) return true;
      if (misfit > before * kStalledMixture) break;
      before = misfit;
      team.rows(n_settled, table.wide_x / 8, [&](Index i, auto& lanes) {
        const double gain =
            lanes.sum(table.wide_x, [&](auto x) { return mixture[x] * settled[i][x]; });
        lanes.once([&] { share[i] *= gain; });
      });
    }
    return false;
  }
};

// An Onset with candidates of its own, for use outside a PathSolver.
template <class Team>
struct OnsetWorkspace {
  Candidates<Team> candidates;
  DecoderDistances<Team> distances;
  Onset<Team> onset;

  IB_SHARED OnsetWorkspace(Team& team, const typename Onset<Team>::Table& table, Arena& arena)
      : candidates(team, table, arena, onset_candidate_count(table.n_x, table.n_y)),
        distances(team, table, arena, candidates.capacity),
        onset(team, table, arena, candidates, distances) {}
};

}  // namespace ib
