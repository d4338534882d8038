// Bindings of the linear pricing models, the scores and the monthly ranks. `offsets` and `returns`
// are a Panel's. The headers in pricing/cpu say what each function computes.
#include <pybind11/stl.h>

#include <optional>

#include "bind/common.hpp"
#include "pricing/cpu/ipca_loss.hpp"
#include "pricing/cpu/monthly_ranks.hpp"
#include "pricing/cpu/regression.hpp"

namespace ib::bind {
namespace {

using namespace linear;
using Doubles = Array<double>;
using Stocks = std::optional<Array<std::int32_t>>;

// Waking the thread pool costs about as much as this many operations, so less runs on one thread.
constexpr Index kSerialOperations = 100'000;

// threads = 0 means the default.
template <class Body>
void run(int threads, Index operations, const Body& body) {
  run_released(operations < kSerialOperations ? 1 : threads, body);
}

void check_rows(bool match) {
  if (!match) throw py::value_error("The panel's arrays do not match one another.");
}

Months months_of(const Array<Index>& offsets, const Doubles& returns) {
  const Months months{offsets.size() - 1, offsets.data(), returns.data()};
  check_rows(months.count > 0 && !months.offsets[0] &&
             months.offsets[months.count] == returns.size());
  for (Index t = 0; t < months.count; ++t) check_rows(months.offsets[t] < months.offsets[t + 1]);
  return months;
}

// Contiguous: float32 with a row for each of the panel's, or float64 with one for each stock.
Loadings loadings_of(const py::array& values, const Stocks& stocks, Index n) {
  check_rows((stocks ? stocks->size() : values.shape(0)) == n);
  if (!(stocks ? Doubles::check_(values) : Array<float>::check_(values))) {
    throw py::type_error("The loadings have the wrong type or order.");
  }
  const int k = int(values.shape(1));
  if (!stocks) return {k, static_cast<const float*>(values.data()), nullptr, nullptr};
  const std::int32_t* places = stocks->data();
  std::uint32_t last = 0;
  for (Index i = 0; i < n; ++i) last = greater(std::uint32_t(places[i]), last);
  check_rows(last < values.shape(0));
  return {k, nullptr, static_cast<const double*>(values.data()), places};
}

Array<float> project(Array<float> z, Array<float> gamma, int threads) {
  const Index n = z.shape(0), k = gamma.shape(1);
  check_rows(gamma.shape(0) == z.shape(1) + 1);
  Array<float> out({n, k});
  float* to = out.mutable_data();
  run(threads, z.size(), [&](auto& context) {
    IB_DISPATCH(project_rows)(context, {z.data(), z.shape(1)}, n, {gamma.data(), k}, to);
  });
  return out;
}

py::tuple regress(Array<Index> offsets, Doubles returns, py::array values, Stocks stocks,
                  Doubles variances, std::optional<Doubles> additions, double ridge, bool leave_out,
                  int threads) {
  const Months months = months_of(offsets, returns);
  const Loadings loadings = loadings_of(values, stocks, returns.size());
  const Index k = loadings.k;
  Doubles factors({months.count, k}), matrices({months.count, k, k});
  Doubles held_out(leave_out ? returns.size() : 0);
  check_rows(variances.size() == k && (!additions || additions->size() == matrices.size()));
  const double* added = additions ? additions->data() : nullptr;
  Regression regression{months,
                        loadings,
                        variances.data(),
                        added,
                        ridge,
                        factors.mutable_data(),
                        matrices.mutable_data(),
                        nullptr};
  if (leave_out) regression.held_out = held_out.mutable_data();
  run(threads, 4 * loadings.k * returns.size(), [&](auto& context) {
    IB_DISPATCH(regress_months)(context, regression);
  });
  return py::make_tuple(factors, held_out, matrices);
}

Doubles combine(Array<Index> offsets, Doubles returns, py::array values, Stocks stocks,
                Doubles factors, int threads) {
  const Months months = months_of(offsets, returns);
  const Loadings loadings = loadings_of(values, stocks, returns.size());
  check_rows(factors.size() == months.count * loadings.k);
  Doubles out(returns.size());
  double* to = out.mutable_data();
  run(threads, loadings.k * returns.size(), [&](auto& context) {
    IB_DISPATCH(combine_months)(context, months, loadings, factors.data(), to);
  });
  return out;
}

Doubles columns(Array<Index> offsets, Doubles returns, Array<float> z, int threads) {
  const Months months = months_of(offsets, returns);
  check_rows(z.shape(0) == returns.size());
  Doubles sums({months.count, Index(2), Index(z.shape(1))});
  double* to = sums.mutable_data();
  run(threads, z.size(), [&](auto& context) {
    IB_DISPATCH(sum_columns)(context, months, {z.data(), z.shape(1)}, to);
  });
  return sums;
}

Doubles squared_errors(Array<Index> offsets, Doubles returns, std::optional<Doubles> fitted,
                       int threads) {
  const Months months = months_of(offsets, returns);
  check_rows(!fitted || fitted->size() == returns.size());
  Doubles sums(months.count);
  double* to = sums.mutable_data();
  const double* from = fitted ? fitted->data() : nullptr;
  run(threads, returns.size(), [&](auto& context) {
    IB_DISPATCH(sum_errors)(context, months, from, to);
  });
  return sums;
}

Doubles spreads(Array<Index> offsets, Doubles returns, Doubles forecasts,
                std::optional<Doubles> values, int threads) {
  const Months months = months_of(offsets, returns);
  check_rows(forecasts.size() == returns.size() && (!values || values->size() == returns.size()));
  Doubles out({months.count, Index(2)});
  double* to = out.mutable_data();
  run(threads, 20 * returns.size(), [&](auto& context) {
    long_short(context, months, forecasts.data(), values ? values->data() : nullptr, to);
  });
  return out;
}

py::tuple solve(Doubles matrices, Doubles right, double ridge, int threads) {
  const int n = int(matrices.shape(matrices.ndim() - 1));
  const Index count = matrices.size() / n / n;
  Doubles solutions(std::vector<Index>(right.shape(), right.shape() + right.ndim()));
  Doubles independence(count);
  const int n_right = count ? int(right.size() / count / n) : 0;
  double *to = solutions.mutable_data(), *shares = independence.mutable_data();
  const Systems systems{count, n, n_right, matrices.data(), right.data(), ridge, to, shares};
  run(threads, 10 * n * right.size(), [&](auto& context) {
    IB_DISPATCH(solve_systems)(context, systems);
  });
  return py::make_tuple(solutions, independence);
}

py::tuple losses_of_draws(Doubles grams, Doubles portfolios, Doubles given, Array<Index> draws,
                          Doubles points, double ridge, int threads) {
  const Index n_months = grams.shape(0), n = grams.shape(1), n_given = given.shape(1);
  const Index n_points = points.shape(0), width = points.shape(2), n_draws = portfolios.shape(0);
  check_rows(grams.size() == n_months * n * n && portfolios.size() == n_draws * n_months * n &&
             given.size() == n_months * n_given && points.size() == n_points * n * width &&
             draws.size() == n_points && width >= n_given);
  for (Index i = 0; i < n_points; ++i) check_rows(0 <= draws.at(i) && draws.at(i) < n_draws);
  Doubles losses(n_points), gradients({n_points, n, width});
  const IpcaDraws job{n_months,
                      n_points,
                      int(n),
                      int(width - n_given),
                      int(n_given),
                      grams.data(),
                      portfolios.data(),
                      given.data(),
                      draws.data(),
                      points.data(),
                      ridge,
                      losses.mutable_data(),
                      gradients.mutable_data()};
  run(threads, n_points * grams.size(), [&](auto& context) {
    IB_DISPATCH(ipca_losses)(context, job);
  });
  return py::make_tuple(losses, gradients);
}

// `tiles` is (tiles, columns, rank_tile), of which this fills column j. `others` may be empty.
void rank(Doubles column, Array<Index> rows, Array<Index> offsets, Array<float> others,
          Array<std::int32_t> previous, Array<float> tiles, Index j,
          Array<MonthSummary> summaries) {
  const RankJob job{column.data(),
                    rows.data(),
                    offsets.data(),
                    offsets.size() - 1,
                    tiles.mutable_data() + j * kRankTile,
                    tiles.shape(1) * kRankTile,
                    others.size() ? others.data() : nullptr,
                    previous.data(),
                    summaries.mutable_data()};
  run_released(1, [&](auto& context) { rank_months(context, job); });
}

Binding binding([](py::module_& module) {
  using py::arg;
  const arg offsets("offsets"), returns("returns"), loadings("loadings"), stocks("stocks");
  const auto threads = arg("threads") = 0;
  module.def("project_rows", project, arg("characteristics"), arg("gamma"), threads);
  module.def("regress_months", regress, offsets, returns, loadings, stocks, arg("variances"),
             arg("additions"), arg("ridge"), arg("leave_out"), threads);
  module.def("combine_months", combine, offsets, returns, loadings, stocks, arg("factors"),
             threads);
  module.def("sum_columns", columns, offsets, returns, arg("characteristics"), threads);
  module.def("squared_errors", squared_errors, offsets, returns, arg("fitted"), threads);
  module.def("long_short", spreads, offsets, returns, arg("forecasts"), arg("market_values"),
             threads);
  module.def("solve_systems", solve, arg("matrices"), arg("right"), arg("ridge"), threads);
  module.def("ipca_losses", losses_of_draws, arg("grams"), arg("portfolios"), arg("given"),
             arg("draws"), arg("points"), arg("ridge"), threads);
  PYBIND11_NUMPY_DTYPE(Correlation, value, n_pairs);
  PYBIND11_NUMPY_DTYPE(MonthSummary, n_values, level, change);
  module.attr("rank_summary_dtype") = py::dtype::of<MonthSummary>();
  module.def("rank_months", rank, arg("column"), arg("rows"), offsets, arg("others"),
             arg("previous"), arg("tiles"), arg("j"), arg("summaries"));
  module.attr("rank_tile") = kRankTile;
});

}  // namespace
}  // namespace ib::bind
