// exp and log for a Vector, or for a scalar inside a loop that the compiler vectorises.
#pragma once

#include "core/elementary.hpp"
#include "simd/vector.hpp"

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

}  // namespace ib::IB_ISA
