// A radix sort of words by their leading bits. Callers pack a position into the others.
#pragma once

#include <type_traits>
#include <utility>

#include "runtime/pool.hpp"

namespace ib {

constexpr int kRadixPasses = 3;

// A float as the leading bits of a word that sorts as it does, with −0 and +0 alike.
template <class T>
IB_INLINE std::uint64_t sort_key(T value) {
  using Bits = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;
  const std::uint64_t bits = std::uint64_t(bit_cast<Bits>(value + T(0))) << (64 - 8 * sizeof(T));
  return bits ^ (std::uint64_t(std::int64_t(bits) >> 63) | std::uint64_t(1) << 63);
}

// Orders 0 < n < 2³² keys stably by their first kRadixPasses · Digit bits. Returns whichever of
// `keys` and `spare` holds them.
template <int Digit>
std::uint64_t* radix_sort(runtime::Context& context, std::uint64_t* keys, std::uint64_t* spare,
                          Index n) {
  constexpr std::uint32_t kDigits = 1 << Digit;
  const auto digit = [](std::uint64_t key, int pass) {
    return (key >> (64 - (kRadixPasses - pass) * Digit)) % kDigits;
  };
  std::uint32_t starts[kRadixPasses][kDigits] = {}, totals[kRadixPasses] = {};
  for (Index i = 0; i < n; ++i) {
    for (int pass = 0; pass < kRadixPasses; ++pass) ++starts[pass][digit(keys[i], pass)];
  }
  bool needed[kRadixPasses];
  for (int pass = 0; pass < kRadixPasses; ++pass) {
    needed[pass] = starts[pass][digit(keys[0], pass)] < n;
  }
  for (std::uint32_t d = 0; d < kDigits; ++d) {
    for (int pass = 0; pass < kRadixPasses; ++pass) {
      totals[pass] += std::exchange(starts[pass][d], totals[pass]);
    }
  }
#pragma GCC unroll kRadixPasses
  for (int pass = 0; pass < kRadixPasses; ++pass) {
    if (!needed[pass]) continue;
    if (n > 1 << 14) context.check();
    for (Index i = 0; i < n; ++i) spare[starts[pass][digit(keys[i], pass)]++] = keys[i];
    std::swap(keys, spare);
  }
  return keys;
}

}  // namespace ib
