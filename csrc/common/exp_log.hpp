// Branch-free exp and log, good to about an ulp, for a scalar or a SIMD vector.
#pragma once

#include <type_traits>

#include "common/types.hpp"

namespace ib::elementary {

// The scalar type of V, and the integers that hold its bits. common/simd/math.hpp adds the vectors.
template <class V>
struct Parts {
  using Scalar = V;
  using Bits = std::conditional_t<sizeof(V) == 8, std::uint64_t, std::uint32_t>;
};

template <class V>
struct FloatFormat {
  using Scalar = typename Parts<V>::Scalar;
  using Bits = typename Parts<V>::Bits;
  using Word = typename Parts<Scalar>::Bits;
  static constexpr bool kDouble = sizeof(Scalar) == 8;
  static constexpr int kMantissa = kDouble ? 52 : 23;
  static constexpr Word kBias = kDouble ? 1023 : 127;
  // ln 2 in two parts; the first times any exponent is exact.
  static constexpr Scalar kLn2High = kDouble ? 0x1.62e42fee00000p-1 : 0x1.62ep-1;
  static constexpr Scalar kLn2Low = kDouble ? 0x1.a39ef35793c76p-33 : 0x1.0bfbe8p-15;
};

// a / b for a b far from zero and infinity. The GPU's own division branches for those cases.
template <class V>
IB_SHARED IB_INLINE V quotient(V a, V b) {
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(V) == 4) {
    return __fdividef(a, b);
  } else {
    V inverse;  // good to 20 bits, then to 60
    asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(inverse) : "d"(b));
    const V error = 1 - b * inverse;
    return a * (inverse + inverse * (error + error * error));
  }
#else
  return a / b;
#endif
}

// e^x for x below 709 (88 in float32). Results too small to be normal numbers are zero.
template <class V>
IB_SHARED IB_INLINE V exp(V x) {
  using F = FloatFormat<V>;
  using T = typename F::Scalar;
  constexpr T kLowest = F::kDouble ? -708 : -87;
  // Adding 1.5 * 2^mantissa rounds to an integer, and leaves that integer in the low bits.
  constexpr T kShift = T(typename F::Word(3) << (F::kMantissa - 1)) + F::kBias;
  const V shifted = x * T(1.4426950408889634) + kShift;
  const V n = shifted - kShift;
  const V r = (x - n * F::kLn2High) - n * F::kLn2Low;
  const V r2 = r * r;
  V tail;  // (e^r - 1 - r) / r^2, interpolated at Chebyshev nodes on |r| <= ln(2) / 2
  if constexpr (F::kDouble) {
    const V r4 = r2 * r2;
    const V c0 = 0.5000000000000001 + r * 0.16666666666666669;
    const V c2 = 0.04166666666662413 + r * 0.008333333333330062;
    const V c4 = 0.0013888888917213717 + r * 0.00019841269863053618;
    const V c6 = 2.4801521295954376e-05 + r * 2.7557268459997064e-06;
    const V c8 = 2.7620088445409746e-07 + r * 2.510038549551032e-08;
    tail = (c0 + r2 * c2) + r4 * ((c4 + r2 * c6) + r4 * c8);
  } else {
    tail = (0.5f + r * 0.16666577f) +
           r2 * ((0.0416665546f + r * 0.00836317905f) + r2 * 0.00139261836f);
  }
  const V scale = bit_cast<V>(bit_cast<typename F::Bits>(shifted) << F::kMantissa);
  return pick(x > kLowest, ((r + r2 * tail) + T(1)) * scale, V{});
}

// ln x for positive normal x. Zero and subnormals give about -709 (-88), so that 0 ln 0 is 0.
template <class V>
IB_SHARED IB_INLINE V log(V x) {
  using F = FloatFormat<V>;
  using T = typename F::Scalar;
  using Word = typename F::Word;
  constexpr Word kOne = F::kBias << F::kMantissa;
  constexpr Word kRootHalf = Word(F::kDouble ? 0x3fe6a09e667f3bcdULL : 0x3f3504f3ULL);
  constexpr Word kWhole = (F::kBias + F::kMantissa) << F::kMantissa;
  constexpr T kOffset = T(Word(1) << F::kMantissa) + F::kBias;
  // x = 2^n m with m in [sqrt(1/2), sqrt(2)), and ln m = 2 atanh(s) for s = (m - 1) / (m + 1).
  const auto bits = bit_cast<typename F::Bits>(x) + (kOne - kRootHalf);
  const V n = bit_cast<V>((bits >> F::kMantissa) | kWhole) - kOffset;
  const V f = bit_cast<V>((bits & ((Word(1) << F::kMantissa) - 1)) + kRootHalf) - T(1);
  const V s = quotient(f, f + T(2)), s2 = s * s, s4 = s2 * s2;
  V tail;  // (2 atanh(s) - 2 s) / s^3
  if constexpr (F::kDouble) {
    const V c0 = 0.666666666666667 + s2 * 0.3999999999989945;
    const V c2 = 0.28571428626001427 + s2 * 0.22222211130560726;
    const V c4 = 0.18182889433757515 + s2 * 0.15331711346672997;
    tail = (c0 + s4 * c2) + s4 * s4 * (c4 + s4 * 0.14616576421644387);
  } else {
    tail = (0.66666685f + s2 * 0.399887784f) + s4 * 0.295800462f;
  }
  return n * F::kLn2High + ((f - s * (f - s2 * tail)) + n * F::kLn2Low);
}

}  // namespace ib::elementary
