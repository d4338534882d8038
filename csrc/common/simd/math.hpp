// exp and log for a Vector, or for a scalar inside a loop that the compiler vectorises.
#pragma once

#include "common/exp_log.hpp"
#include "common/simd/vector.hpp"

namespace ib::elementary {

template <>
struct Parts<IB_ISA::Vector<double>> {
  using Scalar = double;
  using Bits = IB_ISA::Vector<std::uint64_t>;
};

template <>
struct Parts<IB_ISA::Vector<float>> {
  using Scalar = float;
  using Bits = IB_ISA::Vector<std::uint32_t>;
};

}  // namespace ib::elementary

namespace ib::IB_ISA {

using elementary::exp, elementary::log;

struct SumAndMin {
  double sum, least;
};

// The sum of values · unit, in float64, and the least value.
template <class T>
IB_INLINE SumAndMin sum_and_min(const T* values, Index n, double unit = 1) {
  constexpr int kStep = kLanes<double>;
  Vector<double> sums{}, lows = splat(kInfinity);
  Index i = 0;
  for (; i + kStep <= n; i += kStep) {
    Vector<double> next;
    for (int lane = 0; lane < kStep; ++lane) next[lane] = values[i + lane];
    sums += next * unit;
    lows = lesser(next, lows);
  }
  SumAndMin found{sum_lanes(sums), lows[0]};
  for (int lane = 1; lane < kStep; ++lane) found.least = lesser(double(lows[lane]), found.least);
  for (; i < n; ++i) {
    found.sum += values[i] * unit;
    found.least = lesser(double(values[i]), found.least);
  }
  return found;
}

}  // namespace ib::IB_ISA
