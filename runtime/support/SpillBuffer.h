// Bytes of a known size that are written once and then read: in memory if they
// fit an allowance, else in a scratch file that is mapped.
#pragma once

#include "runtime/support/ScratchFile.h"

namespace ds {

struct Sealed {
  Mapping memory;
  ByteSpan bytes;
  bool isMapped = false; ///< From a file, so its pages can be let go.

  /// What a PageSweeper may sweep.
  ByteSpan sweepable() const { return isMapped ? bytes : ByteSpan(); }
};

class SpillBuffer {
public:
  SpillBuffer(uint64_t sizeBytes, uint64_t allowanceBytes, Path scratchFolder);

  /// A failure waits for seal(), so that a communicator stays in step until
  /// then.
  void write(uint64_t offset, ByteSpan bytes);
  void append(ByteSpan bytes) { write(endBytes, bytes); }
  /// Up to the end of the furthest write.
  uint64_t sizeBytes() const { return endBytes; }
  Expected<Sealed> seal() const;

private:
  Mapping memory;
  ScratchFile file;
  uint64_t endBytes = 0;
  Status outcome;
};

/// Zeroed memory in huge pages, which spare most faults and TLB misses.
Expected<Mapping> mapWorkspace(uint64_t sizeBytes);

} // namespace ds
