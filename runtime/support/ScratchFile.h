// A file with no name, for data that is too large for memory.
#pragma once

#include "runtime/support/Files.h"

namespace ds {

/// It is made at the first write, and its room is freed once this and its
/// mappings have gone.
class ScratchFile {
public:
  explicit ScratchFile(Path folder) : folder(std::move(folder)) {}

  bool exists() const { return bool(file); }
  Status write(uint64_t offset, ByteSpan bytes);
  /// For reading what has been written.
  Expected<Mapping> map(uint64_t offset, uint64_t sizeBytes) const {
    return mapFile(file.get(), offset, sizeBytes, /*writable=*/false);
  }

private:
  Path folder;
  FileDescriptor file;
};

} // namespace ds
