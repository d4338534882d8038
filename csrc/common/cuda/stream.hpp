// The host's view of a GPU. Needs no CUDA header, so the bindings can include it.
#pragma once

#include <string>
#include <vector>

#include "common/types.hpp"

namespace ib::cuda {

// The tensor cores take depths and strides that are multiples of this.
constexpr int kTensorCorePadding = 8;

// The caller's device and stream. Every kernel is queued on it.
struct Stream {
  int device = 0;
  void* handle = nullptr;
};

struct Limits {
  int multiprocessors;
  int shared_bytes;  // the most that one block can have
  Index memory_bytes;
};

// Makes the stream's device current on this thread.
void select(Stream stream);
const Limits& limits(Stream stream);

std::string toolkit_version();
std::vector<int> architectures();

}  // namespace ib::cuda
