// Allocates the memory of a Buffer.
#include "common/cpu/buffer.hpp"

#include <sys/mman.h>

#include <cstdlib>
#include <new>

namespace ib::runtime {

// Aligns a block from malloc, and stores its address just before the start. glibc's own aligned
// allocation bypasses its per-thread cache.
void* allocate(std::size_t bytes) {
  constexpr std::uintptr_t kLine = 64;
  void* block = bytes < SIZE_MAX / 2 ? std::malloc(bytes + kLine) : nullptr;
  if (!block) throw std::bad_alloc();
  const std::uintptr_t start = (reinterpret_cast<std::uintptr_t>(block) + kLine) & ~(kLine - 1);
  reinterpret_cast<void**>(start)[-1] = block;
#ifdef MADV_HUGEPAGE
  // Huge pages, as in NumPy: page faults otherwise cost more than a first pass over the memory.
  constexpr std::uintptr_t kPage = 4096, kHugePagesFrom = 4 << 20;
  if (bytes >= kHugePagesFrom) {
    madvise(reinterpret_cast<void*>((start + kPage) & ~(kPage - 1)), bytes - kPage, MADV_HUGEPAGE);
  }
#endif
  return reinterpret_cast<void*>(start);
}

void release(void* memory) {
  if (memory) std::free(static_cast<void**>(memory)[-1]);
}

}  // namespace ib::runtime
