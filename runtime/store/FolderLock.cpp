#include "runtime/store/FolderLock.h"

#include "runtime/format/FileLock.h"
#include "runtime/format/Log.h"
#include "runtime/format/Persist.h"
#include "runtime/format/StateFolder.h"
#include "runtime/format/Text.h"
#include "runtime/store/Draft.h"
#include "runtime/store/Restart.h"
#include "runtime/store/StepFile.h"

#include <fcntl.h>

#include <algorithm>
#include <unistd.h>

namespace ds {
namespace {

/// The lock goes with a `ds run` that is killed, while its stagers still drain.
bool hasLiveStager(const OutputFolder &output) {
  std::vector<Path> runs = listFolder(output.runs());
  return !runs.empty() &&
         isBeingWritten(output.journal(std::ranges::max(runs).filename()));
}

} // namespace

Expected<FileDescriptor> lockOutputFolder(const OutputFolder &output) {
  if (Status made = makeFolders(output.root); !made)
    return made.error();
  if (access(output.root.c_str(), W_OK | X_OK) != 0)
    return systemError("write to the folder", output.root);
  if (Status made = makeStateFolder(output); !made)
    return made.error();
  if (access(output.state().c_str(), W_OK | X_OK) != 0)
    return systemError("write to the folder", output.state());
  FileDescriptor lock(persist([&] {
    return open(output.lock().c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  }));
  if (!lock)
    return systemError("write to the folder", output.root);
  if (!tryToLock(lock.get(), LockKind::Exclusive) || hasLiveStager(output))
    return Error{"another job is writing to " + quote(output.root.native())};
  if (Status finished = finishSettingAside(output); !finished)
    return finished.error();
  removeDrafts(output);
  return lock;
}

bool isBeingWritten(const OutputFolder &output) {
  FileDescriptor lock(open(output.lock().c_str(), O_RDONLY | O_CLOEXEC));
  if (std::optional<bool> isLocked = isLockedByAnother(lock.get()))
    return *isLocked;
  // Without locks, only a stager shows.
  return access(output.contact().c_str(), F_OK) == 0;
}

} // namespace ds
