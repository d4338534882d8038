// Launches kernels. Use `launch`, never <<< >>>: tests/emulation compiles these files as plain C++.
#pragma once

#include "common/cuda/stream.hpp"

namespace ib::cuda {

// Throws unless the status is success.
void check(cudaError_t status);

// A kernel gets 48 KiB of shared memory without asking, of which its static arrays take a part.
constexpr Index kSharedBytesUnasked = 16 << 10;
void allow_shared(Stream stream, const void* kernel, Index bytes);

struct LaunchShape {
  dim3 blocks;
  int threads;
  Index shared_bytes = 0;
  bool cooperative = false;  // all blocks run at once, and so may wait for each other
};

// Blocks for a grid-stride loop over n items.
inline unsigned blocks_for(Stream stream, Index n, Index per_block) {
  constexpr Index kBlocksEach = 32;  // for each multiprocessor
  return unsigned(lesser(ceil_div(n, per_block), kBlocksEach * limits(stream).multiprocessors));
}

// How many blocks of a kernel the device can run at once.
template <class... Parameters>
int resident_blocks(Stream stream, void (*kernel)(Parameters...), int threads, Index shared_bytes) {
  allow_shared(stream, reinterpret_cast<const void*>(kernel), shared_bytes);
  int each = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, kernel, threads, shared_bytes));
  return each * limits(stream).multiprocessors;
}

// Queues the kernel on the stream. An empty grid does nothing.
template <class... Parameters, class... Arguments>
void launch(Stream stream, void (*kernel)(Parameters...), LaunchShape grid,
            const Arguments&... arguments) {
  if (!grid.blocks.x || !grid.blocks.y || !grid.blocks.z) return;
  allow_shared(stream, reinterpret_cast<const void*>(kernel), grid.shared_bytes);
  cudaLaunchAttribute cooperative{};
  cooperative.id = cudaLaunchAttributeCooperative;
  cooperative.val.cooperative = 1;
  cudaLaunchConfig_t config{};
  config.gridDim = grid.blocks;
  config.blockDim = dim3(grid.threads);
  config.dynamicSmemBytes = grid.shared_bytes;
  config.stream = static_cast<cudaStream_t>(stream.handle);
  config.attrs = &cooperative;
  config.numAttrs = grid.cooperative;
  check(cudaLaunchKernelEx(&config, kernel, arguments...));
}

// Copies to or from the device, and waits for the stream.
inline void copy_and_wait(Stream stream, void* to, const void* from, std::size_t bytes) {
  const auto handle = static_cast<cudaStream_t>(stream.handle);
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, handle));
  check(cudaStreamSynchronize(handle));
}

template <class T>
void fill_zero(Stream stream, T* data, Index count) {
  check(cudaMemsetAsync(data, 0, count * sizeof(T), static_cast<cudaStream_t>(stream.handle)));
}

}  // namespace ib::cuda
