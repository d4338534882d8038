// The softmax that turns logits into the encoder q(z|x), for N values of x at once. The caller
// stores the logits. Lanes kStride apart work on the same x, and the whole warp must call together.
#pragma once

#include "common/cuda/pack.cuh"
#include "common/cuda/reduce.cuh"
#include "solver/iteration.hpp"

namespace ib::cuda {

// 2^(j / 32).
static __device__ const double kRootsOfTwo[32] = {
    0x1.0000000000000p+0, 0x1.059b0d3158574p+0, 0x1.0b5586cf9890fp+0, 0x1.11301d0125b51p+0,
    0x1.172b83c7d517bp+0, 0x1.1d4873168b9aap+0, 0x1.2387a6e756238p+0, 0x1.29e9df51fdee1p+0,
    0x1.306fe0a31b715p+0, 0x1.371a7373aa9cbp+0, 0x1.3dea64c123422p+0, 0x1.44e086061892dp+0,
    0x1.4bfdad5362a27p+0, 0x1.5342b569d4f82p+0, 0x1.5ab07dd485429p+0, 0x1.6247eb03a5585p+0,
    0x1.6a09e667f3bcdp+0, 0x1.71f75e8ec5f74p+0, 0x1.7a11473eb0187p+0, 0x1.82589994cce13p+0,
    0x1.8ace5422aa0dbp+0, 0x1.93737b0cdc5e5p+0, 0x1.9c49182a3f090p+0, 0x1.a5503b23e255dp+0,
    0x1.ae89f995ad3adp+0, 0x1.b7f76f2fb5e47p+0, 0x1.c199bdd85529cp+0, 0x1.cb720dcef9069p+0,
    0x1.d5818dcfba487p+0, 0x1.dfc97337b9b5fp+0, 0x1.ea4afa2a490dap+0, 0x1.f50765b6e4540p+0};

// e^(rate · x) for x <= 0, or zero where that is below 1e-301. The tensor cores share their float64
// units with this, so a table and integer steps replace half of the usual arithmetic.
template <class T>
class ScaledExp {
 public:
  IB_SHARED explicit ScaledExp(T rate)
      : rate_(rate * T(32 * kLog2E)),
        limit_(unsigned(bit_cast<std::uint64_t>(-32000.0 / rate_) >> 32)) {}

  template <int N>
  __device__ __forceinline__ Pack<T, N> operator()(Pack<T, N> x) const {
    if constexpr (sizeof(T) == 4) {
      return each_entry(x * (rate_ / 32), [](float power) { return exp2f(power); });
    } else {
      // Adding 1.5 * 2^52 rounds to an integer, and leaves that integer in the low bits.
      constexpr double kShift = 0x1.8p52;
      const auto shifted = each_entry(x, [&](double value) { return fma(value, rate_, kShift); });
      const auto steps = make_pack<N>([&](int i) { return __double2loint(shifted.at[i]); });
      const auto root =
          make_pack<N>([&](int i) { return __ldg(kRootsOfTwo + (steps.at[i] & 31)); });
      const auto whole = kShift - shifted;
      const auto r = make_pack<N>([&](int i) { return fma(x.at[i], rate_, whole.at[i]); });
      // (2^(r / 32) - 1) / r, interpolated at Chebyshev nodes on |r| <= 1/2
      auto slope = 3.9737238568525983e-11 * r + 9.172607532092245e-09;
      slope = (slope * r + 1.6938509724285119e-06) * r + 0.0002345961981994449;
      const auto power = root * ((slope * r + 0.02166084939249829) * r) + root;
      return make_pack<N>([&](int i) {
        const int high = __double2hiint(power.at[i]) + int(unsigned(steps.at[i] & ~31) << 15);
        const bool vanishes = unsigned(__double2hiint(x.at[i])) >= limit_;
        return __hiloint2double(vanishes ? 0 : high, vanishes ? 0 : __double2loint(power.at[i]));
      });
    }
  }

 private:
  static constexpr double kLog2E = 1.4426950408889634;
  T rate_;
  unsigned limit_;
};

// What α means for a softmax. At zero it is an argmax.
template <class T>
struct Temperature {
  bool hard;
  T inverse_alpha;
  ScaledExp<T> scaled_exp;

  IB_SHARED explicit Temperature(double alpha)
      : hard(alpha == 0),
        inverse_alpha(T(lesser(1 / alpha, kMaxInverseAlpha))),
        scaled_exp(inverse_alpha) {}

  __device__ __forceinline__ Temperature soft() const {
    Temperature twin = *this;
    twin.hard = false;
    return twin;
  }
};

// The logit of padding, below any other.
template <class T>
constexpr T kPaddingLogit = 2 * kLogZeroWeight<T>;

// Logits are finite, and come in Packs whose entries take the N values of x in turn.
template <class T, int N>
struct Softmax {
  T top[N], total[N] = {}, moment[N] = {};
  T scale[N];  // turns the terms that `weigh` leaves into q(z|x)

  __device__ __forceinline__ explicit Softmax(const Temperature<T>& temperature)
      : temperature_(temperature) {
    each_x([&](int c) { top[c] = -T(kInfinity); });
  }

  // Show it every logit first: beta * KL reaches 1e5, far past the range of exp.
  template <int M>
  __device__ __forceinline__ void see(const Pack<T, M>& logits) {
    each_of<M>([&](int i, int c) { top[c] = greater(logits.at[i], top[c]); });
  }

  // each(f) must call f(z, step, logits&) on this lane's share, for clusters z, z + step, ...
  template <int kStride, class Each>
  __device__ __forceinline__ void weigh(const Each& each) {
    each_x([&](int c) { top[c] = warp_reduce<kWarp, kStride>(top[c], Max()); });
    if (temperature_.hard) {
      int first[N];
      each_x([&](int c) { first[c] = 1 << 30, scale[c] = total[c] = 1; });
      each([&](int z, int step, auto& logits) {
        each_of<sizeof logits / sizeof(T)>([&](int i, int c) {
          if (logits.at[i] == top[c]) first[c] = lesser(first[c], z + i / N * step);
        });
      });
      each_x([&](int c) { first[c] = warp_reduce<kWarp, kStride>(first[c], Min()); });
      return each([&](int z, int step, auto& logits) {
        each_of<sizeof logits / sizeof(T)>(
            [&](int i, int c) { logits.at[i] = z + i / N * step == first[c]; });
      });
    }
    each([&](int, int, auto& logits) {
      constexpr int kSize = sizeof logits / sizeof(T);
      const auto shifted = make_pack<kSize>([&](int i) { return logits.at[i] - top[i % N]; });
      logits = temperature_.scaled_exp(shifted);
      each_of<kSize>([&](int i, int c) {
        total[c] += logits.at[i];
        moment[c] += logits.at[i] * shifted.at[i];
      });
    });
    each_x([&](int c) {
      total[c] = warp_reduce<kWarp, kStride>(total[c], Sum());
      scale[c] = elementary::quotient(T(1), total[c]);
    });
  }

  template <int M>
  __device__ __forceinline__ void normalise(Pack<T, M>& terms) const {
    each_of<M>([&](int i, int c) { terms.at[i] *= scale[c]; });
  }

  __device__ __forceinline__ T log_partition(int c) const {
    return top[c] + elementary::log(total[c]);
  }

  // The entropy of q(z|x) for the c-th x.
  template <int kStride>
  __device__ __forceinline__ T entropy(int c) const {
    const T mean = scale[c] * warp_reduce<kWarp, kStride>(moment[c], Sum());
    return elementary::log(total[c]) - temperature_.inverse_alpha * mean;
  }

 private:
  // Calls f(entry, its x).
  template <int M, class F>
  static __device__ __forceinline__ void each_of(const F& f) {
#pragma unroll
    for (int i = 0; i < M; ++i) f(i, i % N);
  }
  template <class F>
  static __device__ __forceinline__ void each_x(const F& f) {
    each_of<N>([&](int c, int) { f(c); });
  }

  const Temperature<T> temperature_;
};

}  // namespace ib::cuda
