// The monthly return of a long-short portfolio, which buys the tenth of stocks with the highest
// forecasts and sells the tenth with the lowest, weighted equally and by market value.
#include <algorithm>
#include <cmath>

#include "common/cpu/buffer.hpp"
#include "pricing/cpu/regression.hpp"

namespace ib::linear {
namespace {

constexpr Index kDeciles = 10, kSample = 48;

// One side of a portfolio: the sums of its weights, and of its weighted returns.
struct Leg {
  double weight = 0, gain = 0;

  void add(double stock_weight, double stock_return) {
    weight += stock_weight;
    gain += stock_weight * stock_return;
  }
};

struct Decile {
  Leg equal, by_value;
};

// A key that about a quarter of the stocks do not exceed, judged by a sample of them.
double rough_quartile(double sign, const double* forecasts, Index n) {
  double sample[kSample];
  for (Index i = 0; i < kSample; ++i) sample[i] = sign * forecasts[i * n / kSample];
  std::nth_element(sample, sample + kSample / 4, sample + kSample);
  return sample[kSample / 4];
}

// Lists the stocks whose keys are at most `bound`, and returns how many there are.
Index list_stocks(double sign, const double* forecasts, Index n, double bound, Index* stocks) {
  Index count = 0;
  for (Index i = 0; i < n; ++i) {
    stocks[count] = i;
    count += !(sign * forecasts[i] > bound);
  }
  return count;
}

// The lowest tenth of the keys, sign * forecast. Stocks tied at its edge share the places that are
// left. Selection is slow, so only the lowest quarter or so takes part in it, if that is enough.
Decile lowest_decile(double sign, const double* forecasts, const double* returns,
                     const double* values, Index n) {
  const Index size = greater<Index>(n / kDeciles, 1);
  const runtime::Buffer<Index> stocks(n);
  Index count = list_stocks(sign, forecasts, n, rough_quartile(sign, forecasts, n), stocks.data());
  if (count < size) count = list_stocks(sign, forecasts, n, kInfinity, stocks.data());

  const runtime::Buffer<double> buffer(count);
  double* keys = buffer.data();
  for (Index c = 0; c < count; ++c) keys[c] = sign * forecasts[stocks[c]];
  std::nth_element(keys, keys + size - 1, keys + count);
  const double edge = keys[size - 1];
  const Index inside = std::count_if(keys, keys + size, [&](double key) { return key < edge; });
  const double share = double(size - inside) / double(std::count(keys, keys + count, edge));
  Decile decile;
  for (Index c = 0; c < count; ++c) {
    const Index i = stocks[c];
    if (sign * forecasts[i] > edge || std::isnan(returns[i])) continue;
    const double weight = sign * forecasts[i] < edge ? 1 : share;
    decile.equal.add(weight, returns[i]);
    if (values && values[i] > 0) decile.by_value.add(weight * values[i], returns[i]);
  }
  return decile;
}

// No position is taken unless both sides hold a stock.
double spread(Leg top, Leg bottom) {
  if (!(top.weight > 0 && bottom.weight > 0)) return 0;
  return top.gain / top.weight - bottom.gain / bottom.weight;
}

}  // namespace

void long_short(runtime::Context& context, const Months& months, const double* forecasts,
                const double* values, double* spreads) {
  runtime::parallel_for(context, months.count, [&](Index month, int) {
    const Index first = months.offsets[month], n = months.offsets[month + 1] - first;
    const double* month_values = values ? values + first : nullptr;
    const double* returns = months.returns + first;
    const Decile top = lowest_decile(-1, forecasts + first, returns, month_values, n);
    const Decile bottom = lowest_decile(1, forecasts + first, returns, month_values, n);
    spreads[2 * month] = spread(top.equal, bottom.equal);
    spreads[2 * month + 1] = values ? spread(top.by_value, bottom.by_value) : NAN;
  });
}

}  // namespace ib::linear
