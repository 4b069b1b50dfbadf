// Asks about an address without touching it.
#pragma once

#include <cerrno>
#include <cstdint>
#include <sys/syscall.h>
#include <unistd.h>

namespace ds {

/// Whether the processor can read there, as it cannot in a GPU's own memory.
/// The kernel copies the signal mask before it refuses the invalid operation.
inline bool isReadable(const void *data) {
  constexpr uintptr_t maskBytes = 8;
  constexpr int invalid = -1;
  syscall(SYS_rt_sigprocmask, invalid,
          reinterpret_cast<uintptr_t>(data) & ~(maskBytes - 1), nullptr,
          maskBytes);
  return errno != EFAULT;
}

} // namespace ds
