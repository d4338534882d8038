// A cluster that exists at ε = 0 adds Var[q1(z|x)] / 2q0(z) at second order. One that appears later
// adds Σ p(x) q_n(z|x) ln[q(z|x) / q(z)] at order n, the ratio being that of its leading order.
#include "solver/cpu/series.hpp"

#include "common/simd/packed_product.hpp"
#include "common/simd/math.hpp"

namespace ib::IB_ISA {

namespace {

// Each cluster's means over some rows, and a sum that is NaN or negative if an entry is not
// allowed.
template <class T>
void add_means(const SeriesJob<T>& job, Range rows, double scale, double* sums) {
  const Index n_z = job.n_z;
  double* __restrict const mean1 = sums;
  double* __restrict const mean2 = mean1 + n_z;
  double* __restrict const flaws = mean2 + n_z;
  const double* __restrict const q0 = job.q0;
  for (Index z = 0; z < 3 * n_z; ++z) sums[z] = 0;
  for (Index x = rows.begin; x < rows.end; ++x) {
    const double p = job.px[x] / scale;
    const T *q1 = job.q1 + x * n_z, *q2 = job.q2 + x * n_z;
#pragma omp simd
    for (Index z = 0; z < n_z; ++z) {
      const double a = q1[z], b = q2[z], leading = a != 0 ? a : b;
      mean1[z] += p * a, mean2[z] += p * b;
      flaws[z] += (q0[z] > 0 ? 0.0 : p * lesser(leading, 0.0)) + 0 * a + 0 * b;
    }
  }
}

// `inverse` is 1 / q(z) at its leading order.
template <class T>
Series add_terms(const SeriesJob<T>& job, Range rows, double total, const double* mean1,
                 const double* inverse) {
  const Index n_z = job.n_z;
  const double* const q0 = job.q0;
  Series series{0, 0};
  for (Index x = rows.begin; x < rows.end; ++x) {
    const double p = job.px[x] / total;
    const T *q1 = job.q1 + x * n_z, *q2 = job.q2 + x * n_z;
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

}  // namespace

template <class T>
Series information_series(runtime::Context& context, const SeriesJob<T>& job) {
  const Index n_x = job.n_x, n_z = job.n_z, stride = round_up(3 * n_z, 8);
  const SumAndMin rows = sum_and_min(job.px, n_x), start = sum_and_min(job.q0, n_z);
  if (!(rows.least >= 0 && rows.sum > 0 && rows.sum < kInfinity)) throw BadEntries{};
  if (!(start.least >= 0 && start.sum > 1 - 1e-5 && start.sum < 1 + 1e-5)) throw BadEntries{};

  const Index parts =
      task_count(n_x * n_z / (4 * tuning::kTaskLogs), lesser(n_x / 8, tuning::kMaxSlabs));
  const runtime::Buffer<double> sums(parts * stride);
  runtime::parallel_for(context, parts, [&](Index part, int) {
    add_means(job, piece(n_x, parts, part), rows.sum, &sums[part * stride]);
  });
  for (Index part = 1; part < parts; ++part) {
    for (Index z = 0; z < 3 * n_z; ++z) sums[z] += sums[part * stride + z];
  }
  double *const mean1 = sums.data(), *const mean2 = mean1 + n_z, *const inverse = mean2 + n_z;
  for (Index z = 0; z < n_z; ++z) {
    if (!(sums[2 * n_z + z] >= 0)) throw BadEntries{};
    const double leading = job.q0[z] > 0 ? job.q0[z] : mean1[z] > 0 ? mean1[z] : mean2[z];
    inverse[z] = leading > 0 ? 1 / leading : 0;
  }

  Series terms[tuning::kMaxSlabs], series{0, 0};
  runtime::parallel_for(context, parts, [&](Index part, int) {
    terms[part] = add_terms(job, piece(n_x, parts, part), rows.sum, mean1, inverse);
  });
  for (Index part = 0; part < parts; ++part) {
    series.first += terms[part].first, series.second += terms[part].second;
  }
  return series;
}

template Series information_series(runtime::Context&, const SeriesJob<float>&);
template Series information_series(runtime::Context&, const SeriesJob<double>&);

}  // namespace ib::IB_ISA
