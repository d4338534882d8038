// One table of a stack in GPU memory, with the views of it that a Team's products read.
#pragma once

#include "common/cuda/tensor_core_tile.cuh"
#include "solver/cuda/solver.hpp"
#include "solver/team.hpp"

namespace ib::cuda {

template <class T>
struct DeviceTable : Margins<T> {
  Matrix<T> conditional;

  IB_SHARED DeviceTable(const Tables<T>& tables, Index index) {
    const Index wide_x = round_up(tables.n_x, kTensorCorePadding),
                wide_y = round_up(tables.n_y, kTensorCorePadding);
    this->n_x = tables.n_x, this->n_y = tables.n_y, this->wide_x = wide_x, this->wide_y = wide_y;
    this->px = {tables.margins + index * (wide_x + 2 * wide_y)};
    this->py = this->px.from(wide_x);
    this->inverse_py = this->py.from(wide_y);
    conditional = {tables.conditional + index * wide_x * wide_y, wide_y};
  }

  // The table, kept in shared memory, where every thread can read it without a copy of its own.
  static __device__ const DeviceTable& open(const Tables<T>& tables, Index index) {
    __shared__ Index memory[sizeof(DeviceTable) / sizeof(Index)];
    DeviceTable& table = *reinterpret_cast<DeviceTable*>(memory);
    __syncthreads();
    if (threadIdx.x == 0) table = DeviceTable(tables, index);
    __syncthreads();
    return table;
  }

  // p(y|x) for a sum over y, and p(x,y) for a sum over x.
  __device__ ByRows<T> by_rows() const { return {conditional, this->wide_x}; }
  __device__ ByColumns<T> by_columns() const { return {conditional, this->wide_y, this->px.data}; }

  template <class Lanes>
  __device__ void row(Lanes& lanes, Index x, Span<T> out) const {
    lanes.each(this->wide_y, [&](auto y) { out[y] = y.in(conditional[x]); });
  }
};

}  // namespace ib::cuda
