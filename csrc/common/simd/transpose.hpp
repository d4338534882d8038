// Transposes a float32 matrix, in blocks that are transposed inside registers.
#pragma once

#include "common/simd/vector.hpp"

namespace ib::IB_ISA {

typedef float Four __attribute__((vector_size(16), aligned(4)));

// Transposes `kRows` rows by four columns. Eight rows use both halves of a wider vector.
template <int kRows>
IB_INLINE void transpose_block(Matrix<const float> from, Matrix<float> to) {
  const auto row = [&](int i) { return *reinterpret_cast<const Four*>(from[i]); };
  if constexpr (kRows == 4) {
    const auto put = [&](int i, Four v) { *reinterpret_cast<Four*>(to[i]) = v; };
    const Four low01 = __builtin_shufflevector(row(0), row(1), 0, 4, 1, 5);
    const Four low23 = __builtin_shufflevector(row(2), row(3), 0, 4, 1, 5);
    const Four high01 = __builtin_shufflevector(row(0), row(1), 2, 6, 3, 7);
    const Four high23 = __builtin_shufflevector(row(2), row(3), 2, 6, 3, 7);
    put(0, __builtin_shufflevector(low01, low23, 0, 1, 4, 5));
    put(1, __builtin_shufflevector(low01, low23, 2, 3, 6, 7));
    put(2, __builtin_shufflevector(high01, high23, 0, 1, 4, 5));
    put(3, __builtin_shufflevector(high01, high23, 2, 3, 6, 7));
  } else {
    typedef float Eight __attribute__((vector_size(32), aligned(4)));
    Eight v[4], pairs[4];
    for (int i = 0; i < 4; ++i)
      v[i] = __builtin_shufflevector(row(i), row(i + 4), 0, 1, 2, 3, 4, 5, 6, 7);
    for (int i = 0; i < 2; ++i) {
      pairs[i] = __builtin_shufflevector(v[2 * i], v[2 * i + 1], 0, 8, 1, 9, 4, 12, 5, 13);
      pairs[i + 2] = __builtin_shufflevector(v[2 * i], v[2 * i + 1], 2, 10, 3, 11, 6, 14, 7, 15);
    }
    for (int i = 0; i < 4; i += 2) {
      *reinterpret_cast<Eight*>(to[i]) =
          __builtin_shufflevector(pairs[i], pairs[i + 1], 0, 1, 8, 9, 4, 5, 12, 13);
      *reinterpret_cast<Eight*>(to[i + 1]) =
          __builtin_shufflevector(pairs[i], pairs[i + 1], 2, 3, 10, 11, 6, 7, 14, 15);
    }
  }
}

// to = from', for `from` of the given size.
template <int kRows = lesser(kLanes<float>, 8)>
void transpose(Matrix<const float> from, Matrix<float> to, int rows, int columns) {
  const int whole_rows = rows / kRows * kRows, whole_columns = columns / 4 * 4;
  for (int r = 0; r < whole_rows; r += kRows) {
    for (int c = 0; c < whole_columns; c += 4)
      transpose_block<kRows>(from.from(r, c), to.from(c, r));
    for (int c = whole_columns; c < columns; ++c) {
      for (int i = r; i < r + kRows; ++i) to[c][i] = from[i][c];
    }
  }
  if constexpr (kRows > 4) {
    transpose<4>(from.from(whole_rows), to.from(0, whole_rows), rows - whole_rows, columns);
  } else {
    for (int r = whole_rows; r < rows; ++r) {
      for (int c = 0; c < columns; ++c) to[c][r] = from[r][c];
    }
  }
}

}  // namespace ib::IB_ISA
