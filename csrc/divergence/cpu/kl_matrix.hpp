// KL divergences between the rows of two matrices.
#pragma once

#include "common/cpu/dispatch.hpp"
#include "common/cpu/thread_pool.hpp"

namespace ib {

// out[b][i][j] = KL(p[b][i] ‖ q[b][j]), each row scaled to sum to one. p is (batch, n, k) and q is
// (batch, m, k). kl_matrix throws BadEntries if a row is no distribution.
template <class T>
struct DivergenceJob {
  const T *p, *q;
  T* out;
  Index batch, n, m, k;
};

IB_PER_ISA(template <class T>
           void kl_matrix(runtime::Context& context, const DivergenceJob<T>& job));

}  // namespace ib
