// Counts each row's neighbours with Gaussian weights, over all pairs of rows. These sums give the
// pairwise-distance bounds on the entropy of a mixture of Gaussians, for the information plane.
#pragma once

#include "common/cpu/dispatch.hpp"
#include "common/cpu/thread_pool.hpp"

namespace ib {

// Rows a distance r apart have the wide weight exp(−r² / 8σ²) and the narrow one exp(−r² / 2σ²).
// Each is summed over all rows, and over the rows of the same class. A row counts itself.
enum KernelSum { kWide, kNarrow, kWideInClass, kNarrowInClass, kKernelSums };

// points is (n, d) and finite, classes is (n) and below 2²⁴, and sums is (kKernelSums, n).
template <class T>
struct KernelSumsJob {
  const T* points;
  const Index* classes;
  double* sums;
  Index n, d;
  double sigma;
};

IB_PER_ISA(template <class T>
           void kernel_sums(runtime::Context& context, const KernelSumsJob<T>& job));

}  // namespace ib
