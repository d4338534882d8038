// Uninitialised, cache-line aligned memory. Safe to use in the per-instruction-set files.
#pragma once

#include "common/types.hpp"

namespace ib::runtime {

// Throws std::bad_alloc, which Python sees as MemoryError.
void* allocate(std::size_t bytes);
void release(void* memory);

template <class T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(Index size) { reserve(size); }
  Buffer(Buffer&& other) noexcept : data_(other.data_), size_(other.size_) {
    other.data_ = nullptr;
    other.size_ = 0;
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { release(data_); }

  // Room for at least `size` elements. Growing discards the contents.
  T* reserve(Index size) {
    if (size > size_) {
      void* fresh = allocate(std::size_t(size) * sizeof(T));
      release(data_);
      data_ = static_cast<T*>(fresh);
      size_ = size;
    }
    return data_;
  }

  // Gives up the memory, which the caller must pass to `release`.
  T* detach() {
    T* memory = data_;
    data_ = nullptr;
    size_ = 0;
    return memory;
  }

  Index size() const { return size_; }
  T* data() const { return data_; }
  T& operator[](Index i) const { return data_[i]; }

 private:
  T* data_ = nullptr;
  Index size_ = 0;
};

}  // namespace ib::runtime
