// IPCA's loss and its gradient for many bootstrap draws, which share each month's W = Z'Z and
// differ in its x = Z'r. With loadings G on latent factors and D on given factors g, and y = x - W
// D g,
//
//     loss = -sum over months of [(x + y)' D g + y' G (G' W G)^-1 G' y].
#pragma once

#include "common/cpu/dispatch.hpp"
#include "common/cpu/thread_pool.hpp"

namespace ib::linear {

struct IpcaDraws {
  Index n_months, n_points;
  int n_instruments, n_latent, n_given;
  const double* grams;       // months by instruments by instruments: W
  const double* portfolios;  // draws by months by instruments: x
  const double* given;       // months by n_given: g
  const Index* draws;        // the draw that each point belongs to
  const double* points;      // points by instruments by n_latent + n_given: [G D]
  double ridge;              // as a share of the mean diagonal of G' W G
  double* losses;            // one for each point
  double* gradients;         // shaped like `points`
};

}  // namespace ib::linear

namespace ib {

IB_PER_ISA(void ipca_losses(runtime::Context& context, const linear::IpcaDraws& job));

}  // namespace ib
