// A least-significant-digit radix sort of 64-bit words by their leading bits. Callers keep each
// item's position in the remaining bits.
#pragma once

#include <atomic>
#include <type_traits>
#include <utility>

#include "common/cpu/thread_pool.hpp"

namespace ib {

constexpr int kRadixPasses = 3;

// A float as the leading bits of a word that sorts as it does, with −0 and +0 alike.
template <class T>
IB_INLINE std::uint64_t sort_key(T value) {
  using Bits = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;
  const std::uint64_t bits = std::uint64_t(bit_cast<Bits>(value + T(0))) << (64 - 8 * sizeof(T));
  return bits ^ (std::uint64_t(std::int64_t(bits) >> 63) | std::uint64_t(1) << 63);
}

// Calls use(key, prepare(key)) for each key. A load may have to wait for the address of every store
// before it, so a few keys go through each step together; the fences keep the compiler to that.
template <class Prepare, class Use>
IB_INLINE void in_batches(const std::uint64_t* keys, Index n, const Prepare& prepare,
                          const Use& use) {
  constexpr int kBatch = 4;
  Index i = 0;
  for (; i + kBatch <= n; i += kBatch) {
    std::uint64_t batch[kBatch];
    Index prepared[kBatch];
    for (int j = 0; j < kBatch; ++j) batch[j] = keys[i + j];
    std::atomic_signal_fence(std::memory_order_seq_cst);
    for (int j = 0; j < kBatch; ++j) prepared[j] = prepare(batch[j]);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    for (int j = 0; j < kBatch; ++j) use(batch[j], prepared[j]);
  }
  for (; i < n; ++i) use(keys[i], prepare(keys[i]));
}

// Orders 0 < n < 2³² keys stably by their first kRadixPasses · Digit bits. Returns whichever of
// `keys` and `spare` holds them.
template <int Digit>
std::uint64_t* radix_sort(runtime::Context& context, std::uint64_t* keys, std::uint64_t* spare,
                          Index n) {
  constexpr std::uint32_t kDigits = 1 << Digit;
  constexpr Index kCheckFrom = 1 << 14;  // shorter passes are not worth a check for Ctrl-C
  const auto digit = [](std::uint64_t key, int pass) {
    return (key >> (64 - (kRadixPasses - pass) * Digit)) % kDigits;
  };
  std::uint32_t starts[kRadixPasses][kDigits] = {}, totals[kRadixPasses] = {};
  in_batches(
      keys, n, [&](std::uint64_t key) { return digit(key, 0); },
      [&](std::uint64_t key, Index lowest) {
        ++starts[0][lowest];
        for (int pass = 1; pass < kRadixPasses; ++pass) ++starts[pass][digit(key, pass)];
      });
  bool needed[kRadixPasses];  // not if every key has the same digit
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
    if (n > kCheckFrom) context.check();
    const auto place = [&](std::uint64_t key) { return starts[pass][digit(key, pass)]++; };
    in_batches(keys, n, place, [=](std::uint64_t key, Index at) { spare[at] = key; });
    std::swap(keys, spare);
  }
  return keys;
}

}  // namespace ib
