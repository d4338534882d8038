// The CPU kernels of the linear pricing models, and of every model's scores: cross-sectional
// regressions of returns on loadings, month by month, and the sums and portfolios that follow.
#pragma once

#include "common/cpu/dispatch.hpp"
#include "common/cpu/thread_pool.hpp"

namespace ib::linear {

// Month t holds the rows from offsets[t] up to offsets[t + 1]. A return is NaN where not known.
struct Months {
  Index count;
  const Index* offsets;
  const double* returns;
};

// Row i's k loadings are row i of `own`, or if that is null, row stocks[i] of `table`.
struct Loadings {
  int k;
  const float* own;
  const double* table;
  const std::int32_t* stocks;
};

// Regresses each month's returns on its loadings. A known return adds `variances` to the diagonal.
struct Regression {
  Months months;
  Loadings loadings;
  const double* variances;
  const double* additions;  // optional, months by k by k: added to the normal equations
  double ridge;             // as a share of the mean diagonal
  double* factors;          // months by k
  double* matrices;         // months by k by k: the normal equations, without additions or ridge
  double* held_out;         // optional: each row's fitted value without its own return
};

// G x = b, for each of `count` positive semi-definite matrices and each of its right-hand sides.
struct Systems {
  Index count;
  int n, n_right;
  const double *matrices, *right;  // count by n by n; count by n_right by n
  double ridge;                    // as a share of the mean diagonal
  double* solutions;
  // The least share of a diagonal entry that the rows before it leave unexplained.
  double* independence;
};

// Each month's top less bottom decile of forecasts: equally weighted, then by `values` or NaN.
void long_short(runtime::Context& context, const Months& months, const double* forecasts,
                const double* values, double* spreads);

}  // namespace ib::linear

namespace ib {

// out = [z 1] gamma, for n rows of z. Equal rows give equal results, which BLAS does not promise.
IB_PER_ISA(void project_rows(runtime::Context& context, Matrix<const float> z, Index n,
                             Matrix<const float> gamma, float* out));
IB_PER_ISA(void regress_months(runtime::Context& context, const linear::Regression& regression));
// Each row's loadings times its month's factors.
IB_PER_ISA(void combine_months(runtime::Context& context, const linear::Months& months,
                               const linear::Loadings& loadings, const double* factors,
                               double* out));
// Each month's sums of z r and then of z^2, over known returns.
IB_PER_ISA(void sum_columns(runtime::Context& context, const linear::Months& months,
                            Matrix<const float> z, double* sums));
// Each month's sum of (r - fitted)^2 over known returns, or of r^2 if `fitted` is null.
IB_PER_ISA(void sum_errors(runtime::Context& context, const linear::Months& months,
                           const double* fitted, double* sums));
IB_PER_ISA(void solve_systems(runtime::Context& context, const linear::Systems& systems));

}  // namespace ib
