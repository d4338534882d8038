// Turns CUDA's errors into exceptions, and asks for a device's limits.
#include <map>
#include <mutex>
#include <new>
#include <stdexcept>

#include "common/cuda/launch.cuh"

namespace ib::cuda {

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or the next call would report it again
  if (status == cudaErrorMemoryAllocation) throw std::bad_alloc();
  std::string message = std::string("CUDA failed: ") + cudaGetErrorString(status) + ".";
  if (status == cudaErrorNoKernelImageForDevice)
    message += " infobottle needs compute capability 8.0 or more, listed in INFOBOTTLE_CUDA_ARCHS.";
  if (status == cudaErrorInsufficientDriver)
    message += " infobottle was built with CUDA " + toolkit_version() +
               "; update the driver, or rebuild with an older nvcc.";
  throw std::runtime_error(message);
}

void select(Stream stream) {
  int current = -1;
  check(cudaGetDevice(&current));
  if (current != stream.device) check(cudaSetDevice(stream.device));
}

const Limits& limits(Stream stream) {
  static std::mutex mutex;
  static std::map<int, Limits> known;
  const std::lock_guard lock(mutex);
  if (!known.count(stream.device)) {
    const auto ask = [&](cudaDeviceAttr attribute) {
      int value = 0;
      check(cudaDeviceGetAttribute(&value, attribute, stream.device));
      return value;
    };
    std::size_t free = 0, total = 0;
    check(cudaMemGetInfo(&free, &total));
    known[stream.device] = {ask(cudaDevAttrMultiProcessorCount),
                            ask(cudaDevAttrMaxSharedMemoryPerBlockOptin), Index(total)};
  }
  return known[stream.device];
}

void allow_shared(Stream stream, const void* kernel, Index bytes) {
  if (bytes <= kSharedBytesUnasked) return;
  // The allowance only ever grows, so that calls on other threads keep theirs.
  static std::mutex mutex;
  static std::map<std::pair<int, const void*>, Index> allowed;
  const std::lock_guard lock(mutex);
  Index& most = allowed[{stream.device, kernel}];
  if (bytes <= most) return;
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, int(bytes)));
  most = bytes;
}

std::string toolkit_version() {
  return std::to_string(CUDART_VERSION / 1000) + "." + std::to_string(CUDART_VERSION % 1000 / 10);
}

std::vector<int> architectures() { return {__CUDA_ARCH_LIST__}; }

}  // namespace ib::cuda
