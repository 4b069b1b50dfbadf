// XXH3-64, the checksum of every column, log record and cache key.
#pragma once

#include "runtime/support/Wire.h"

namespace ds {

uint64_t checksum(ByteSpan bytes);
/// The same, while copying the bytes to `to`: hardly slower than the copy.
/// With `streams` that may bypass the cache, so other threads need a fence.
uint64_t copyWithChecksum(ByteSpan bytes, std::byte *to, bool streams);

/// The same checksum, over bytes that arrive in pieces.
class RunningChecksum {
public:
  RunningChecksum();
  void add(ByteSpan bytes);
  uint64_t value() const;

private:
  /// An XXH3_state_t, kept opaque so that xxhash.h is compiled once.
  alignas(64) std::byte state[576];
};

} // namespace ds
