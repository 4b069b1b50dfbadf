// Same-node pulls: a tap's buffer is a memfd, which the stager reads in place.
#pragma once

#include "runtime/net/Messages.h"
#include "runtime/support/Files.h"

#include <list>

namespace ds {

/// The tap's end: a sparse file that only grows, cut into slabs.
class SharedArena {
public:
  static Expected<SharedArena> create();

  struct Range {
    Mapping memory;
    uint64_t offset = 0, sizeBytes = 0;

    ByteSpan bytes() const { return {memory.get(), sizeBytes}; }
  };

  int descriptor() const { return file.get(); }
  /// Fresh address space; its pages become resident as they are written.
  Expected<Range> allocate(uint64_t sizeBytes);
  /// Gives the pages back. No stager may still be reading them.
  static void discard(const Range &range);

private:
  FileDescriptor file;
  uint64_t endOffset = 0;
};

/// The stager's end.
class SharedArenaReader {
public:
  static Expected<SharedArenaReader> create(FileDescriptor file);

  /// Points the block's columns into the tap's memory.
  Status attach(Block &block, const message::InMemory &location);

private:
  Expected<Mapping> mapSlab(uint64_t offset, uint64_t sizeBytes);

  FileDescriptor file;
  /// Taps reuse their slabs, so keeping them mapped saves the page faults.
  std::list<SharedArena::Range> recent;
};

} // namespace ds
