// Clusters that move with momentum: Nesterov's, with the extra step of the optimised gradient
// method. It acts on the state (solver/iteration.hpp), and each cluster has a velocity of its own.
// It also counts its own steps, so that a slow cluster keeps its momentum when fast ones restart.
#pragma once

#include "solver/iteration.hpp"

namespace ib {

template <class Team>
struct MovingClusters : Clusters<Team, double, true> {
  using Base = Clusters<Team, double, true>;
  using Base::n, Base::next, Base::state, Base::table, Base::team, Base::width;

  Grid<double> accepted;      // the state that a plain step gave after the best sweep so far
  Grid<double> velocity;      // its last move, plus kExtraStep of the plain step
  Grid<double> total_move;    // the sum of its moves since the solution at the previous β
  Span<double> run;           // its steps since its momentum restarted
  Span<double> growth_gain;   // the fall in the objective to be expected if it grew
  double extra_momentum = 0;  // what a long run adds to Nesterov's share of the velocity

  IB_SHARED MovingClusters(Team& team_, const typename Base::Table& table_, Arena& arena,
                           Index capacity_)
      : Base(team_, table_, arena, capacity_),
        accepted(arena.grid<double>(capacity_, width)),
        velocity(arena.grid<double>(capacity_, width)),
        total_move(arena.grid<double>(capacity_, width)),
        run(arena.span<double>(capacity_)),
        growth_gain(arena.span<double>(capacity_)) {}

  // Clears the momentum of the clusters from `first` on, whose `state` is new.
  IB_STEP void reset(Index first = 0) {
    team.rows(n - first, width / 4, [&](Index i, auto& lanes) {
      const Index z = first + i;
      lanes.each(width, [&](auto y) {
        accepted[z][y] = state[z][y];
        total_move[z][y] = velocity[z][y] = 0.0 * state[z][y];
      });
    });
  }

  IB_SHARED void set_runs(double steps) {
    team.each_scalar(n, [&](Index z) { run[z] = steps; });
  }

  // state = accepted.
  IB_STEP void return_to_accepted() { copy_rows(team, state, accepted, n, width); }

  // state = accepted + step · direction, normalised.
  IB_STEP void extrapolate(Grid<double> direction, double step) {
    if (step == 0) return return_to_accepted();
    team.rows(n, width, [&](Index z, auto& lanes) {
      extrapolate_row(lanes, accepted[z], direction[z], step, state[z]);
    });
  }

  // Sets `state` by each cluster's momentum. Returns whether any has some.
  IB_STEP bool apply_momentum() {
    if (team.short_max(n, [&](Index z) { return run[z]; }) <= 1) {
      return_to_accepted();
      return false;
    }
    team.rows(n, width, [&](Index z, auto& lanes) { extrapolate_by_momentum(lanes, z, state[z]); });
    return true;
  }

  template <class Lanes>
  IB_SHARED IB_INLINE void extrapolate_by_momentum(Lanes& lanes, Index z, Span<double> out) const {
    extrapolate_row(lanes, accepted[z], velocity[z], momentum_after(run[z]), out);
  }

  // Takes the plain step from `state` to `next`.
  IB_SHARED void accept() {
    team.rows(n, width / 4, [&](Index z, auto& lanes) { accept_row(lanes, z, state[z], next[z]); });
  }

  template <class Lanes>
  IB_SHARED IB_INLINE void accept_row(Lanes& lanes, Index z, Span<double> tried,
                                      Span<double> fresh) const {
    const Span<double> old = accepted[z], move = velocity[z], total = total_move[z];
    lanes.each(width, [&](auto y) {
      total[y] += fresh[y] - old[y];
      move[y] = (fresh[y] - old[y]) + kExtraStep * (fresh[y] - tried[y]);
      old[y] = fresh[y];
    });
    lanes.once([&] { run[z] += 1; });
  }

  // Cluster z's `growth_gain`, after an accepted step took its weight from `before` to `after`.
  // `reach` is the mass that it could hold, q(z)² / Σ p(x) q(z|x)².
  template <class Lanes>
  IB_SHARED IB_INLINE double growth_of(Lanes& lanes, Index z, double before, double after,
                                       double reach) const {
    const double tail_rise = lanes.max(table.wide_y, [&](auto y) {
      return pick(accepted[z][y] < kLogTail, velocity[z][y], lanes.zero());
    });
    const bool grows = after > before && after > kTinyWeight;
    const bool spreads = tail_rise > kTailMomentum * kTailRise;
    return (grows ? (1 - before / after) * reach : 0.0) + (spreads ? kTailGain * after : 0.0);
  }

  // ln Σ q(z) in `state`, which momentum and pruning leave unnormalised.
  IB_STEP double log_weight_total() const {
    const auto own = [&](Index z) { return state[z][table.wide_y]; };
    const double top = team.short_max(n, own);
    return top + Team::log(team.short_sum(n, [&](Index z) { return Team::exp(own(z) - top); }));
  }

 private:
  // The share of the velocity to add, after so many steps without a restart. Neighbouring clusters
  // can drift together for thousands of steps, at almost no gain. A share above 1 lets their speed
  // grow geometrically, until they overshoot and the momentum restarts.
  IB_SHARED double momentum_after(double steps) const {
    if (steps <= 1) return 0;
    return (steps - 1) / (steps + 2) + extra_momentum * lesser(steps / kExtraMomentumRun, 1.0);
  }

  template <class Lanes>
  IB_SHARED IB_INLINE void extrapolate_row(Lanes& lanes, Span<double> from, Span<double> along,
                                           double step, Span<double> out) const {
    const double total = lanes.sum(table.wide_y, [&](auto y) {
      out[y] = at_most(at_least(from[y] + step * along[y], kMinLogRatio), kMaxLogRatio);
      return table.py[y] * Team::exp(out[y]);
    });
    const double shift = Team::log(total);
    lanes.each(table.wide_y, [&](auto y) { out[y] -= shift; });
    this->set_log_weight(lanes, out, from[table.wide_y] + step * along[table.wide_y]);
  }
};

}  // namespace ib
