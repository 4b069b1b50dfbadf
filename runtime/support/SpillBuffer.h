// Bytes that are written once and then read: in memory if they fit an
// allowance, else in a scratch file that is mapped. The file has no name. It is
// made at the first write, and its room is freed once the buffer and its
// mappings have gone.
#pragma once

#include "runtime/support/Files.h"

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
  /// Of any size, and with no allowance.
  explicit SpillBuffer(Path scratchFolder) : folder(std::move(scratchFolder)) {}
  SpillBuffer(uint64_t sizeBytes, uint64_t allowanceBytes, Path scratchFolder);

  /// A failure waits for seal() or outcome(), so that a communicator stays in
  /// step until then.
  void write(uint64_t offset, ByteSpan bytes);
  void append(ByteSpan bytes) { write(endBytes, bytes); }
  const Status &outcome() const { return firstFailure; }
  /// Up to the end of the furthest write.
  uint64_t sizeBytes() const { return endBytes; }

  Expected<Sealed> seal() const { return seal(0, endBytes); }
  /// One stretch, which is not written again. Others may still be.
  Expected<Sealed> seal(uint64_t offset, uint64_t sizeBytes) const;

private:
  Status writeToFile(uint64_t offset, ByteSpan bytes);

  Mapping memory;
  Path folder;
  FileDescriptor file;
  uint64_t endBytes = 0;
  Status firstFailure;
};

/// Zeroed memory in huge pages, which spare most faults and TLB misses.
Expected<Mapping> mapWorkspace(uint64_t sizeBytes);

} // namespace ds
