#pragma once

#include <fcntl.h>

#include <cerrno>
#include <optional>

/// Locks on whole files, which last until their descriptor is closed. Unlike
/// flock's, they can be seen without being taken, so that those who look
/// neither hinder a holder nor take each other for one. They may not reach
/// other hosts: see Lease.h.
namespace ds {

enum class LockKind : short { Shared = F_RDLCK, Exclusive = F_WRLCK };

/// False if another holds a lock that is in the way. File systems without
/// locks go without.
inline bool tryToLock(int file, LockKind kind) {
  struct flock range{};
  range.l_type = static_cast<short>(kind);
  while (fcntl(file, F_OFD_SETLK, &range) != 0)
    if (errno != EINTR)
      return errno != EAGAIN && errno != EACCES;
  return true;
}

/// Nothing, if there is no telling.
inline std::optional<bool> isLockedByAnother(int file) {
  struct flock range{};
  range.l_type = F_WRLCK;
  if (fcntl(file, F_OFD_GETLK, &range) != 0)
    return std::nullopt;
  return range.l_type != F_UNLCK;
}

} // namespace ds
