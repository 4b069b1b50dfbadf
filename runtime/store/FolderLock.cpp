#include "runtime/store/FolderLock.h"

#include "runtime/format/Text.h"
#include "runtime/store/StepFile.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

namespace ds {

Expected<FileDescriptor> lockOutputFolder(const OutputFolder &output) {
  for (const Path &folder : {output.root, output.state()}) {
    if (Status made = makeFolders(folder); !made)
      return made.error();
    if (access(folder.c_str(), W_OK | X_OK) != 0)
      return systemError("write to the folder", folder);
  }
  FileDescriptor lock(
      open(output.lock().c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (!lock)
    return systemError("write to the folder", output.root);
  // File systems without locks go without.
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    return Error{"another job is writing to " + quote(output.root.native())};
  removeDrafts(output);
  return lock;
}

} // namespace ds
