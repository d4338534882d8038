// Borrows torch's and CuPy's arrays through DLPack. A function of `_cuda` takes the Stream first,
// and arrays as Tensors. Define it once for each dtype; Python reaches it through Device.call.
#pragma once

#include <type_traits>

#include "bind/common.hpp"
#include "common/cuda/stream.hpp"

namespace ib::bind {

// A C-contiguous array in GPU memory, valid during the call. None gives a null one.
template <class T>
struct Tensor {
  T* data = nullptr;
  int ndim = 0;
  const Index* shape = nullptr;

  Index size() const {
    Index count = data != nullptr;
    for (int axis = 0; axis < ndim; ++axis) count *= shape[axis];
    return count;
  }
};

// The layout of DLPack's DLTensor, with which a capsule named "dltensor" begins.
struct DlTensor {
  char* data;
  std::int32_t device_type, device;
  std::int32_t ndim;
  std::uint8_t kind, bits;
  std::uint16_t lanes;
  const Index* shape;
  const Index* strides;
  std::uint64_t byte_offset;

  template <class T>
  bool holds() const {
    constexpr int kInt = 0, kUnsigned = 1, kFloat = 2;  // DLDataTypeCode
    const int wanted = std::is_floating_point_v<T> ? kFloat
                       : std::is_signed_v<T>       ? kInt
                                                   : kUnsigned;
    return kind == wanted && bits == 8 * sizeof(T);
  }

  bool contiguous() const {
    bool packed = true;
    Index step = 1;
    for (int axis = ndim - 1; strides && axis >= 0; --axis) {
      packed &= shape[axis] == 1 || strides[axis] == step;
      step *= shape[axis];
    }
    return packed || step == 0;  // an empty array may have any strides
  }
};

}  // namespace ib::bind

namespace pybind11::detail {

template <class T>
struct type_caster<ib::bind::Tensor<T>> {
  PYBIND11_TYPE_CASTER(ib::bind::Tensor<T>, const_name("Tensor"));

  bool load(handle source, bool) {
    if (source.is_none()) return true;
    if (!PyCapsule_IsValid(source.ptr(), "dltensor")) return false;
    const auto& array =
        *static_cast<const ib::bind::DlTensor*>(PyCapsule_GetPointer(source.ptr(), "dltensor"));
    if (!array.holds<T>()) return false;
    if (!array.contiguous()) throw value_error("A CUDA kernel needs contiguous arrays.");
    value = {reinterpret_cast<T*>(array.data + array.byte_offset), array.ndim, array.shape};
    return true;
  }
};

// From the pair (device, stream handle).
template <>
struct type_caster<ib::cuda::Stream> {
  PYBIND11_TYPE_CASTER(ib::cuda::Stream, const_name("Stream"));

  bool load(handle source, bool) {
    const auto [device, stream] = source.cast<std::pair<int, std::uintptr_t>>();
    value = {device, reinterpret_cast<void*>(stream)};
    ib::cuda::select(value);
    return true;
  }
};

}  // namespace pybind11::detail
