// Zeroed, aligned memory for the length of one run.
#pragma once

#include "runtime/model/Marshal.h"

#include <cstdlib>
#include <sys/mman.h>
#include <utility>

namespace ds {

/// A large buffer is mapped, so that only the pages in use cost anything.
class Buffer {
public:
  Buffer() = default;
  explicit Buffer(uint64_t sizeBytes) : sizeBytes(sizeBytes + columnAlignment) {
    if (!isMapped()) {
      memory = std::calloc(this->sizeBytes, 1);
      return;
    }
    memory = mmap(nullptr, this->sizeBytes, PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
      memory = nullptr;
  }
  Buffer(Buffer &&other) noexcept { *this = std::move(other); }
  Buffer &operator=(Buffer &&other) noexcept {
    std::swap(memory, other.memory);
    std::swap(sizeBytes, other.sizeBytes);
    return *this;
  }
  ~Buffer() {
    if (memory && isMapped())
      munmap(memory, sizeBytes);
    else
      std::free(memory);
  }

  /// Null if there was no memory.
  std::byte *data() const {
    return reinterpret_cast<std::byte *>(
        alignUp(reinterpret_cast<uintptr_t>(memory), columnAlignment));
  }

private:
  bool isMapped() const { return sizeBytes >= (1 << 20); }

  void *memory = nullptr;
  uint64_t sizeBytes = 0;
};

} // namespace ds
