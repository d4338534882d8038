// A cluster that exists at ε = 0 adds Var[q1(z|x)] / 2q0(z) at second order. One that appears later
// adds Σ p(x) q_n(z|x) ln[q(z|x) / q(z)] at order n, the ratio being that of its leading order.
#include "cpu/series.hpp"

#include "cpu/kernels/product.hpp"
#include "simd/math.hpp"

namespace ib::IB_ISA {

Series information_series(const SeriesJob& job) {
  const Index n_z = job.n_z;
  const Summary rows = summarise(job.px, job.n_x), start = summarise(job.q0, n_z);
  if (!(rows.least >= 0 && rows.sum > 0 && rows.sum < kInfinity)) throw BadEntries{};
  if (!(start.least >= 0 && start.sum > 1 - 1e-5 && start.sum < 1 + 1e-5)) throw BadEntries{};

  runtime::Buffer<double> memory(4 * n_z);
  double* __restrict const mean1 = memory.data();
  double* __restrict const mean2 = mean1 + n_z;
  double* __restrict const inverse = mean2 + n_z;  // 1 / q(z) at its leading order
  double* __restrict const flaws = inverse + n_z;  // NaN or negative if an entry is not allowed
  const double* __restrict const q0 = job.q0;
  for (Index z = 0; z < 4 * n_z; ++z) mean1[z] = 0;
  for (Index x = 0; x < job.n_x; ++x) {
    const double p = job.px[x] / rows.sum, *q1 = job.q1 + x * n_z, *q2 = job.q2 + x * n_z;
#pragma omp simd
    for (Index z = 0; z < n_z; ++z) {
      const double a = q1[z], b = q2[z], leading = a != 0 ? a : b;
      mean1[z] += p * a, mean2[z] += p * b;
      flaws[z] += (q0[z] > 0 ? 0.0 : p * lesser(leading, 0.0)) + 0 * a + 0 * b;
    }
  }
  for (Index z = 0; z < n_z; ++z) {
    if (!(flaws[z] >= 0)) throw BadEntries{};
    const double leading = q0[z] > 0 ? q0[z] : mean1[z] > 0 ? mean1[z] : mean2[z];
    inverse[z] = leading > 0 ? 1 / leading : 0;
  }

  Series series{0, 0};
  for (Index x = 0; x < job.n_x; ++x) {
    const double p = job.px[x] / rows.sum, *q1 = job.q1 + x * n_z, *q2 = job.q2 + x * n_z;
    if (p == 0) continue;
    double first = 0, second = 0, late = 0;
#pragma omp simd reduction(+ : first, second, late)
    for (Index z = 0; z < n_z; ++z) {
      const double a = q1[z], b = q2[z], mean = mean1[z], scale = inverse[z];
      const double leading = mean > 0 ? a : b, ratio = leading * scale;
      const double log_ratio = log(q0[z] > 0 ? 1.0 : ratio > 0 ? ratio : 1.0);
      first += a * log_ratio;
      second += q0[z] > 0 ? (a - mean) * (a - mean) * scale / 2 : b * log_ratio;
      late += q0[z] > 0 ? 0.0 : leading == 0 ? b : 0.0;
    }
    series.first += p * first;
    series.second += late > 0 ? -kInfinity : p * second;
  }
  return series;
}

}  // namespace ib::IB_ISA
