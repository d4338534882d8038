// The search for the best hard clustering, which `partition` and the default solver share.
//
// Trials of sequential IB (solver/sequential.hpp) run side by side, and the best is kept. The first
// start at random. Later ones split some clusters of the best and merge the cheapest pairs, which
// mends what no single move can: two groups in one cluster, while another group has two.
#pragma once

#include "solver/intervals.hpp"

namespace ib {

// The clusters that a trial may hold, on the way to at most `limit`.
IB_SHARED inline Index trial_capacity(Index limit) { return limit + 1 + limit / kSplitOneIn; }

// What a trial ended with.
struct Outcome {
  double score = -kInfinity;
  Index n_clusters = 0, n_passes = 0;
  bool at_rest = false;
};

template <class Team>
struct PartitionSearch {
  using Table = typename Team::template Table<double>;

  Team& team;
  const Table& table;
  Intervals<Team> intervals;
  Grid<Label> trial_labels;
  Span<Outcome> outcomes;
  Span<Label> labels;  // of the best clustering
  Outcome best;
  HardProblem problem{};

  // No problem's limit may exceed `max_clusters`. If that is zero, it takes no memory.
  IB_SHARED PartitionSearch(Team& team_, const Table& table_, Arena& arena, Index max_clusters)
      : team(team_),
        table(table_),
        intervals(team, table, arena, table.n_y == 2 ? max_clusters : 0) {
    if (max_clusters == 0) return;
    const Index capacity = trial_capacity(max_clusters);
    trial_labels = arena.grid<Label>(kTrialsAtOnce, table.n_x);
    outcomes = arena.span<Outcome>(kTrialsAtOnce);
    labels = arena.span<Label>(table.n_x);
    gain_ = arena.grid<double>(kTrialsAtOnce, capacity);
    partner_ = arena.grid<Index>(kTrialsAtOnce, capacity);
    order_ = arena.grid<Index>(kTrialsAtOnce, capacity);
    target_ = arena.grid<Index>(kTrialsAtOnce, capacity + 1);
    sums_memory_ = arena.span<double>(Team::cluster_sums_size(table, capacity));
  }

  // Forgets the best clustering.
  IB_SHARED void begin(HardProblem new_problem) {
    problem = new_problem;
    best = {};
  }

  // The whole search, from so many random starts.
  IB_SHARED void find(Index n_starts, std::uint64_t seed) {
    if (table.n_y == 2) return try_intervals(problem.limit, seed);
    for (Index done = 0; done < n_starts; done += kTrialsAtOnce) {
      try_random(lesser(n_starts - done, +kTrialsAtOnce), problem.limit, random_bits(seed, done));
    }
    refine(ceil_div(n_starts, kStartsPerRound), random_bits(seed, n_starts));
  }

  // For two columns: the dynamic programme, with at most `n_clusters`.
  IB_STEP void try_intervals(Index n_clusters, std::uint64_t seed) {
    intervals.solve({n_clusters, problem.gamma}, trial_labels[0]);
    polish(trial_labels[0], n_clusters, seed);
  }

  // Up to kTrialsAtOnce rough trials, each from `n_clusters` random clusters.
  IB_STEP void try_random(Index n_trials, Index n_clusters, std::uint64_t seed) {
    run(n_trials, n_clusters, seed, [&](auto& trial) {
      trial.start_at_random(n_clusters);
      trial.move_rows({kRoughMoves, rough_passes(n_clusters, kStartPasses)});
    });
  }

  // Splits and merges the best clustering, and then moves its rows until none gains. A round that
  // gains nothing halves the splits, and at most half of the rounds may. Small tables get more
  // rounds than `n_rounds`.
  IB_STEP void refine(Index n_rounds, std::uint64_t seed) {
    const Index affordable = kSmallTrialWork / pass_work(best.n_clusters);
    n_rounds *= greater(lesser(affordable, +kMaxRoundsFactor), Index(1));
    for (Index round = 0, misses = 0; round < n_rounds && 2 * misses < n_rounds; ++round) {
      const Index n = best.n_clusters;
      const Index splits = 1 + (n / kSplitOneIn >> misses % kSplitHalvings);
      misses += !run(kTrialsPerRound, n + splits, random_bits(seed, round), [&](auto& trial) {
        trial.start_from(labels, n);
        trial.split(splits);
        trial.move_rows({kRoughMoves, rough_passes(n, kSplitPasses)});
        trial.merge_clusters();
        trial.move_rows({kFineMoves, rough_passes(n, kMergedPasses)});
      });
    }
    polish(labels, problem.gamma > 0 ? best.n_clusters : problem.limit, seed);
  }

  // Moves rows from `start`, whose labels are below `n_clusters`, until none gains.
  IB_STEP void polish(Span<Label> start, Index n_clusters, std::uint64_t seed) {
    // Moves never lower the score, so the best gives way to its polished self even on a tie.
    if (start.data == labels.data) best = {};
    run(1, n_clusters, seed, [&](auto& trial) {
      trial.start_from(start, n_clusters);
      trial.move_rows({0, kMaxPasses});
    });
  }

  // About the terms in one pass over the rows.
  IB_SHARED Index pass_work(Index n_clusters) const {
    return table.n_x * n_clusters * (kTermsPerVisit + lesser(table.n_y, +kUsualRowLength));
  }

 private:
  // The most passes of a rough stage, which are more where they are cheap.
  IB_SHARED Index rough_passes(Index n_clusters, Index usual) const {
    return pass_work(n_clusters) < kSmallTrialWork ? kSmallPassesFactor * usual : usual;
  }

  // Runs steps(trial) for each trial. Returns whether one of them became the best.
  template <class Steps>
  IB_SHARED bool run(Index n_trials, Index n_clusters, std::uint64_t seed, const Steps& steps) {
    team.with_cluster_sums(table, n_trials, n_clusters, sums_memory_, [&](Index i, auto& sums) {
      const MergeScratch scratch{gain_[i], partner_[i], order_[i], target_[i]};
      SequentialIB<std::remove_reference_t<decltype(sums)>> trial{
          sums, table, problem, trial_labels[i], scratch, random_bits(seed, i)};
      steps(trial);
      const double score = sums.score();
      trial.renumber();
      sums.lanes.once([&] { outcomes[i] = {score, trial.n, trial.n_passes, trial.at_rest}; });
    });
    Index winner = -1;
    for (Index i = 0; i < n_trials; ++i) {
      if (outcomes[i].score <= best.score + kScoreRounding) continue;
      best = outcomes[i];
      winner = i;
    }
    if (winner < 0) return false;
    team.each_scalar(table.n_x, [&](Index x) { labels[x] = trial_labels[winner][x]; });
    return true;
  }

  Grid<double> gain_;
  Grid<Index> partner_, order_, target_;
  Span<double> sums_memory_;
};

}  // namespace ib
