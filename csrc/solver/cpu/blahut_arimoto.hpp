// The rate-distortion function and the capacity of a channel, as the bindings call them.
#pragma once

#include "solver/cpu/solver.hpp"

namespace ib {

struct BlahutArimotoOptions {
  double tolerance = 0;  // on the gap between the upper and lower bounds, in nats
  Index max_iter = 0;
};

// These travel as a row of doubles. Python names the columns from the list below.
struct BlahutArimotoStats {
  double information = 0;  // the rate, or the capacity
  double distortion = 0;   // 0 for a capacity
  double gap = 0, n_iter = 0;
};
constexpr const char* kBlahutArimotoNames[] = {"information", "distortion", "gap", "n_iter"};

struct RateDistortionJob {
  const double* px = nullptr;          // positive, with sum 1
  const double* distortion = nullptr;  // X by Z; each row's least entry is 0, and others may be ∞
  Index n_x = 0, n_z = 0;
  const double* betas = nullptr;
  Index n_betas = 0;
  BlahutArimotoOptions options;
  BlahutArimotoStats* stats = nullptr;  // out: one for each β
  double* marginals = nullptr;          // out: q(z), a row for each β
};

IB_PER_ISA(void rate_distortion(runtime::Context& context, const RateDistortionJob& job));

// Each row of `channel` sums to 1. Writes the best p(x) to `input`.
IB_PER_ISA(BlahutArimotoStats capacity(runtime::Context& context, const Tables<double>& channel,
                                       const BlahutArimotoOptions& options, double* input));

}  // namespace ib
