// Numbers the distinct labels of a column in order of first appearance. Labels are items of one
// size, such as integers or fixed-width text, and are equal if their bytes are.
#pragma once

#include <cstring>

#include "common/cpu/hash_codes.hpp"
#include "common/cpu/thread_pool.hpp"

namespace ib {

// Writes the code of each of n labels of `size` bytes, and returns the first row of each code.
inline std::vector<Index> label_codes(runtime::Context& context, const char* labels, Index n,
                                      Index size, Index* codes) {
  using Key = HashCodes::Key;
  constexpr Index kRowsPerCheck = 1 << 16, kKeyBytes = sizeof(Key);
  HashCodes table;
  const auto code_each = [&](auto code) {
    for (Index row = 0; row < n; ++row) {
      if (row % kRowsPerCheck == kRowsPerCheck - 1) context.check();
      codes[row] = code(labels + row * size, row);
    }
    return table.first_rows();
  };
  // A label as large as an integer is its own key.
  const auto code_as = [&](auto key) {
    return code_each([&](const char* label, Index row) {
      std::memcpy(&key, label, sizeof key);
      return table.code(key, row, [](Index) { return true; });
    });
  };
  if (size == 1) return code_as(std::uint8_t());
  if (size == 2) return code_as(std::uint16_t());
  if (size == 4) return code_as(std::uint32_t());
  if (size == 8) return code_as(std::uint64_t());
  return code_each([&](const char* label, Index row) __attribute__((always_inline)) {
    Key key = 0, tail = 0;
    Index at = 0;
    for (Key word; at + kKeyBytes <= size; at += kKeyBytes) {
      std::memcpy(&word, label + at, kKeyBytes);
      key = HashCodes::mix(key ^ word);
    }
    for (; at < size; ++at) tail = tail << 8 | std::uint8_t(label[at]);
    return table.code(key ^ tail, row, [&](Index earlier) {
      return std::memcmp(label, labels + earlier * size, size) == 0;
    });
  });
}

}  // namespace ib
