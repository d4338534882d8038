// Array views, and the arena that cuts them out of one block of memory.
//
// Code that runs inside a GPU kernel cannot allocate. It lays out its arrays twice: once in an
// empty Arena, to learn the size, and once in a block of that size.
#pragma once

#include <type_traits>

#include "common/types.hpp"

namespace ib {

// An aligned array that takes a plain index or a team's vector index.
template <class T>
struct Span {
  T* data = nullptr;

  template <class I>
  IB_SHARED IB_INLINE auto& operator[](I i) const {
    if constexpr (std::is_integral_v<I>) {
      return data[i];
    } else {
      return i.in(data);
    }
  }
  IB_SHARED IB_INLINE Span from(Index offset) const { return {data + offset}; }
};

// A matrix whose rows are Spans.
template <class T>
struct Grid : Matrix<T> {
  IB_SHARED IB_INLINE Span<T> operator[](Index row) const {
    return {this->data + row * this->stride};
  }
  IB_SHARED IB_INLINE Grid below(Index row) const { return {this->from(row)}; }
};

// Hands out pieces of one 64-byte aligned block. With no block it only measures.
struct Arena {
  static constexpr Index kLineBytes = 64;
  std::uintptr_t base = 0;
  Index bytes = 0;

  template <class T>
  IB_SHARED Span<T> span(Index n) {
    const Span<T> piece{reinterpret_cast<T*>(base + bytes)};
    bytes += round_up(n * Index(sizeof(T)), kLineBytes);
    return piece;
  }

  template <class T>
  IB_SHARED Grid<T> grid(Index rows, Index columns) {
    // Rows of a multiple of four cache lines would put a whole column in few cache sets.
    Index lines = ceil_div(columns * Index(sizeof(T)), kLineBytes);
    if (lines % 4 == 0) ++lines;
    const Index stride = lines * Index(kLineBytes / sizeof(T));
    return {{span<T>(rows * stride).data, stride}};
  }
};

}  // namespace ib
