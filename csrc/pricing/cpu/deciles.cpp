// Long-short portfolios of each month's extreme deciles.
#include <algorithm>

#include "pricing/cpu/regression.hpp"
#include "common/cpu/buffer.hpp"

namespace ib::linear {
namespace {

// The value that would be at `rank` if the n values were sorted, which it overwrites. The passes
// have no branches, since half of a partition's would be mispredicted.
double select(double* values, double* spare, Index n, Index rank) {
  for (std::uint64_t round = 0;; ++round) {
    const double pivot = values[random_bits(0, round) % std::uint64_t(n)];
    Index below = 0, above = 0;
    for (Index i = 0; i < n; ++i) {
      const double value = values[i];
      values[below] = spare[above] = value;
      below += value < pivot;
      above += value > pivot;
    }
    if (rank < below) {
      n = below;
    } else if (rank >= n - above) {
      rank -= n - above;
      n = above;
      std::swap(values, spare);
    } else {
      return pivot;
    }
  }
}

// The sums over one decile, equally weighted and then by value.
struct Leg {
  double weight[2] = {}, gain[2] = {};
};

// Stocks tied at the edge of the lowest tenth of sign * forecast split what is left of it.
Leg lowest_decile(double sign, const double* forecasts, const double* returns, const double* values,
                  Index n) {
  const runtime::Buffer<double> keys(2 * n);
  const runtime::Buffer<Index> members(n);
  for (Index i = 0; i < n; ++i) keys[i] = sign * forecasts[i];
  const Index size = greater<Index>(n / 10, 1);
  const double edge = select(keys.data(), keys.data() + n, n, size - 1);
  Index count = 0, within = 0;
  for (Index i = 0; i < n; ++i) {
    members[count] = i;
    count += sign * forecasts[i] <= edge;
    within += sign * forecasts[i] < edge;
  }
  const double share = double(size - within) / double(count - within);
  Leg leg;
  for (Index member = 0; member < count; ++member) {
    const Index i = members[member];
    if (returns[i] != returns[i]) continue;
    const double equal = sign * forecasts[i] < edge ? 1 : share;
    const double weights[] = {equal, values && values[i] > 0 ? equal * values[i] : 0};
    for (int w = 0; w < 2; ++w) leg.weight[w] += weights[w], leg.gain[w] += weights[w] * returns[i];
  }
  return leg;
}

}  // namespace

void long_short(runtime::Context& context, const Months& months, const double* forecasts,
                const double* values, double* spreads) {
  runtime::parallel_for(context, months.count, [&](Index month, int) {
    const Index first = months.offsets[month], n = months.offsets[month + 1] - first;
    const auto leg = [&](double sign) {
      const double* own = values ? values + first : nullptr;
      return lowest_decile(sign, forecasts + first, months.returns + first, own, n);
    };
    const Leg top = leg(-1), bottom = leg(1);
    for (int w = 0; w < 2; ++w) {
      const bool held = top.weight[w] > 0 && bottom.weight[w] > 0;
      const double spread = top.gain[w] / top.weight[w] - bottom.gain[w] / bottom.weight[w];
      spreads[2 * month + w] = w && !values ? __builtin_nan("") : held ? spread : 0;
    }
  });
}

}  // namespace ib::linear
