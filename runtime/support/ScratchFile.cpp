#include "runtime/support/ScratchFile.h"

#include <cstdlib>
#include <fcntl.h>
#include <unistd.h>

namespace ds {

Status ScratchFile::write(uint64_t offset, ByteSpan bytes) {
  if (!file) {
    std::string name = folder / "scratch.XXXXXX";
    file = FileDescriptor(mkostemp(name.data(), O_CLOEXEC));
    if (!file || unlink(name.c_str()) != 0)
      return systemError("write to", folder);
  }
  return writeAt(file.get(), offset, bytes, folder);
}

} // namespace ds
