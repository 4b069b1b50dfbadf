// The cores that a rank's kernel may use.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>

namespace ds {

/// Calls `work` for each piece, on this thread and up to `threads` in all,
/// which run on the rank's cores. Throws what any call threw.
void shareOut(unsigned threads, size_t pieces,
              const std::function<void(size_t)> &work);

/// No more than repay their start, for so much memory to read.
inline unsigned threadsFor(uint64_t sizeBytes, unsigned most) {
  return std::clamp<uint64_t>(sizeBytes >> 20, 1, most);
}

/// As many as the rank is bound to, as $OMP_NUM_THREADS allows, and as are its
/// share of the host. `ranks` are taken to be on this host, unless the launcher
/// says how many are. Only the first call looks.
unsigned ownThreads(int ranks);

} // namespace ds
