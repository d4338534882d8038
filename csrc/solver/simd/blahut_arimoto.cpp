// The rate-distortion function and the capacity, by the Blahut–Arimoto iteration with momentum.
//
// Each problem is convex in one distribution w: the reproductions' q(z), or the channel's p(x). A
// sweep is the table's two products, and gives each entry a growth g, so that the plain step is the
// softmax of ln w + g. It also bounds the distance to the optimum, which decides when to stop.
// Momentum acts on ln w as in solver/accelerated_iteration.hpp.
#include "solver/cpu/blahut_arimoto.hpp"

#include "solver/simd/workspace.hpp"

namespace ib::IB_ISA {
namespace {

using Team = SimdTeam<double>;
using Table = PackedTable<double>;

// No weight falls further below the largest, so that any can soon grow again.
constexpr double kMinLogWeight = -100;

// What a sweep finds of w: a loss that the plain step never raises, and the most that it can fall.
struct Bounds {
  double loss, gap;
};

// A distribution over n entries, and the iteration that improves it. Padding has no weight.
struct Weights {
  Team& team;
  Index n, wide;
  Span<double> weight, log_weight, growth;
  Span<double> accepted, velocity;  // ln w after the last plain step that was kept, and its move

  Weights(Team& team_, Arena& arena, Index n_)
      : team(team_),
        n(n_),
        wide(Team::pad<double>(n)),
        weight(arena.span<double>(wide)),
        log_weight(arena.span<double>(wide)),
        growth(arena.span<double>(wide)),
        accepted(arena.span<double>(wide)),
        velocity(arena.span<double>(wide)) {}

  // Starts from ln w(i) = logit(i), up to a constant.
  template <class Logit>
  void start(const Logit& logit) {
    for (Index i = 0; i < wide; ++i) {
      accepted[i] = i < n ? logit(i) : kMinLogWeight;
      velocity[i] = 0;
    }
    extrapolate(0);
  }

  // Returns the gap and the sweeps taken. sweep() must set `growth` from `weight`, and return
  // Bounds. The last sweep is of the final `weight`.
  template <class Sweep>
  BlahutArimotoStats iterate(const BlahutArimotoOptions& options, const Sweep& sweep) {
    double best = kInfinity;
    Index run = 0;  // sweeps since the momentum restarted
    for (Index n_iter = 1;; ++n_iter) {
      team.check();
      const Bounds bounds = sweep();
      if (bounds.gap <= options.tolerance || n_iter >= options.max_iter) {
        return {0, 0, greater(bounds.gap, 0.0), double(n_iter)};
      }
      const double rounding = kObjectiveRounding * (1 + greater(best, -best));
      if (run > 1 && bounds.loss > best + rounding) {
        run = 0;
        extrapolate(0);
        continue;
      }
      best = bounds.loss;
      // Near the optimum the loss is lost in rounding, and only the direction shows an overshoot.
      run = accept() < 0 ? 1 : run + 1;
      extrapolate(double(run - 1) / double(run + 2));
    }
  }

 private:
  // Takes the plain step. Returns its product with the whole move, under w.
  double accept() {
    return team.sum(wide, [&](auto i) {
      const auto fresh = at_least(log_weight[i] + growth[i], kMinLogWeight);
      const auto move = fresh - accepted[i];
      velocity[i] = move + kExtraStep * (fresh - log_weight[i]);
      accepted[i] = fresh;
      return weight[i] * growth[i] * move;
    });
  }

  // w = softmax(accepted + step · velocity).
  void extrapolate(double step) {
    for (Index i = n; i < wide; ++i) accepted[i] = -kRuledOut;
    const double top =
        team.max(wide, [&](auto i) { return log_weight[i] = accepted[i] + step * velocity[i]; });
    team.each(wide, [&](auto i) {
      weight[i] = Team::exp(log_weight[i] = at_least(log_weight[i] - top, kMinLogWeight));
    });
    for (Index i = n; i < wide; ++i) weight[i] = 0;
    const double total = team.sum(wide, [&](auto i) { return +weight[i]; });
    const double scale = 1 / total, shift = Team::log(total);
    team.each(wide, [&](auto i) {
      weight[i] *= scale;
      log_weight[i] -= shift;
    });
  }
};

Grid<double> one_row(Span<double> row) { return {row.data, 0}; }

// Minimises I(X;Z) + β E[d] over q(z). The table holds the kernel K(x,z) = exp(−β d). With
// Z(x) = Σ q(z) K(x,z), the loss is −Σ p(x) ln Z(x), and the growth is ln Σ p(x) K(x,z) / Z(x).
struct RateDistortion {
  Team& team;
  const Table& table;
  const RateDistortionJob& job;
  Weights marginal;
  Span<double> px, partition, ratio;  // `partition` is Z(x) over the sum of the kernel's row
  Span<double> score;                 // exp(growth)

  RateDistortion(Team& team_, const Table& table_, Arena& arena, const RateDistortionJob* job_)
      : team(team_),
        table(table_),
        job(*job_),
        marginal(team, arena, table.n_y),
        px(arena.span<double>(table.wide_x)),
        partition(arena.span<double>(table.wide_x)),
        ratio(arena.span<double>(table.wide_x)),
        score(arena.span<double>(table.wide_y)) {}

  // Writes the results at β number `point`. `best_guess` is the z of least mean distortion.
  void solve(Index point, const double* kernel, Index best_guess) {
    for (Index x = 0; x < table.wide_x; ++x) px[x] = x < table.n_x ? job.px[x] : 0;
    // At small β that z alone is optimal, and the iteration would take very long to get there.
    marginal.start([&](Index z) { return z == best_guess ? 0 : kMinLogWeight; });
    if (sweep().gap > kUnitRounding) marginal.start([](Index) { return 0.0; });
    BlahutArimotoStats stats = marginal.iterate(job.options, [&] { return sweep(); });

    // These are the figures of the encoder q(z) K(x,z) / Z(x), whose own marginal is q(z) score(z).
    const Span<double> q = marginal.weight;
    team.rows(table.n_x, table.n_y / 4, [&](Index x, auto&) {
      const double *k = kernel + x * table.n_y, *d = job.distortion + x * table.n_y;
      double total = kNegligible<double>, cost = 0;
      for (Index z = 0; z < table.n_y; ++z) {
        total += q[z] * k[z];
        cost += k[z] > 0 ? q[z] * k[z] * d[z] : 0;
      }
      partition[x] = total;
      ratio[x] = cost / total;
    });
    stats.distortion = team.sum(table.wide_x, [&](auto x) { return px[x] * ratio[x]; });
    const double loss =
        -team.sum(table.wide_x, [&](auto x) { return px[x] * Team::log(partition[x]); });
    const double shift =
        team.sum(table.wide_y, [&](auto z) { return q[z] * score[z] * marginal.growth[z]; });
    stats.information = greater(loss - job.betas[point] * stats.distortion - shift, 0.0);
    job.stats[point] = stats;
    for (Index z = 0; z < table.n_y; ++z) job.marginals[point * table.n_y + z] = q[z] * score[z];
  }

 private:
  Bounds sweep() {
    team.forward(table, 1, one_row(marginal.weight), one_row(partition));
    // The backward product weighs the rows by the table's own p(x), which the ratio undoes.
    const double loss = -team.sum(table.wide_x, [&](auto x) {
      ratio[x] = px[x] / at_least(table.px[x] * partition[x], kNegligible<double>);
      return px[x] * Team::log(partition[x]);
    });
    team.backward(table, 1, one_row(ratio), one_row(score));
    const double gap =
        team.max(table.wide_y, [&](auto z) { return marginal.growth[z] = Team::log(+score[z]); });
    return {loss, gap};
  }
};

// Maximises I(X;Y) over p(x). The growth is KL[p(y|x) ‖ p(y)] less its mean, which is I(X;Y).
struct Capacity {
  Team& team;
  const Table& table;
  Weights input;
  Span<double> row_divergence, log_ratio;  // both against the output of a uniform input
  double information = 0;

  Capacity(Team& team_, const Table& table_, Arena& arena)
      : team(team_),
        table(table_),
        input(team, arena, table.n_x),
        row_divergence(arena.span<double>(table.wide_x)),
        log_ratio(arena.span<double>(table.wide_y)) {}

  BlahutArimotoStats solve(const BlahutArimotoOptions& options) {
    team.row_divergences(table, row_divergence);
    input.start([](Index) { return 0.0; });
    BlahutArimotoStats stats = input.iterate(options, [&] { return sweep(); });
    stats.information = greater(information, 0.0);
    return stats;
  }

 private:
  Bounds sweep() {
    const Span<double> growth = input.growth;
    // The backward product weighs every row by 1 / X.
    team.backward(table, 1, one_row(input.weight), one_row(log_ratio));
    team.each(table.wide_y, [&](auto y) {
      log_ratio[y] = Team::log(double(table.n_x) * log_ratio[y] * table.inverse_py[y]);
    });
    team.forward(table, 1, one_row(log_ratio), one_row(growth));
    information = team.sum(table.wide_x, [&](auto x) {
      return input.weight[x] * (growth[x] = row_divergence[x] - growth[x]);
    });
    const double gap = team.max(table.wide_x, [&](auto x) { return growth[x] -= information; });
    return {-information, gap};
  }
};

// The z of least mean distortion.
Index find_best_guess(const RateDistortionJob& job) {
  runtime::Buffer<double> means(job.n_z);
  for (Index z = 0; z < job.n_z; ++z) means[z] = 0;
  for (Index x = 0; x < job.n_x; ++x) {
    for (Index z = 0; z < job.n_z; ++z) means[z] += job.px[x] * job.distortion[x * job.n_z + z];
  }
  Index best = 0;
  for (Index z = 1; z < job.n_z; ++z) {
    if (means[z] < means[best]) best = z;
  }
  return best;
}

// kernel = exp(−β d), which is 0 where d is infinite, even at β = 0.
void fill_kernel(Team& team, const RateDistortionJob& job, double beta, double* kernel) {
  team.rows(job.n_x, job.n_z, [&](Index x, auto&) {
    for (Index i = x * job.n_z; i < (x + 1) * job.n_z; ++i) {
      const double d = job.distortion[i];
      kernel[i] = Team::exp(d < kInfinity ? greater(-beta * d, kMinLogit) : kMinLogit);
    }
  });
}

}  // namespace

void rate_distortion(runtime::Context& context, const RateDistortionJob& job) {
  const Index best_guess = find_best_guess(job), entries = job.n_x * job.n_z;
  // Each β starts afresh, so that the threads can share them out in any way.
  share_out<double>(context, job.n_betas, entries, [&](Range points, Workspace<double>& workspace) {
    runtime::Buffer<double> kernel(entries);
    for (Index point = points.begin; point < points.end; ++point) {
      fill_kernel(workspace.team, job, job.betas[point], kernel.data());
      workspace.table.load(context, Tables<double>{kernel.data(), 1, job.n_x, job.n_z}, 0);
      const runtime::FlushSubnormals flush;
      workspace.make<RateDistortion>(&job).solve(point, kernel.data(), best_guess);
    }
  });
}

BlahutArimotoStats capacity(runtime::Context& context, const Tables<double>& channel,
                            const BlahutArimotoOptions& options, double* input) {
  Workspace<double> workspace(context);
  workspace.table.load(context, channel, 0);
  const runtime::FlushSubnormals flush;
  auto solver = workspace.make<Capacity>();
  const BlahutArimotoStats stats = solver.solve(options);
  for (Index x = 0; x < channel.n_x; ++x) input[x] = solver.input.weight[x];
  return stats;
}

}  // namespace ib::IB_ISA
