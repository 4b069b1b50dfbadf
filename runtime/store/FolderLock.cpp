#include "runtime/store/FolderLock.h"

#include "runtime/journal/Log.h"
#include "runtime/journal/Rescue.h"
#include "runtime/journal/StateFolder.h"
#include "runtime/store/Restart.h"
#include "runtime/store/series/SeriesWriter.h"
#include "runtime/store/write/Draft.h"
#include "runtime/store/write/StepFile.h"
#include "runtime/support/FileLock.h"
#include "runtime/support/Persist.h"
#include "runtime/support/Text.h"

#include <fcntl.h>

#include <algorithm>
#include <climits>
#include <unistd.h>

namespace ds {
namespace {

/// The lock goes with a `ds run` that is killed, while its stagers still drain.
bool hasLiveWriter(const OutputFolder &output) {
  std::vector<Path> files = {output.lock()};
  if (std::vector<Path> runs = listFolder(output.runs()); !runs.empty())
    files.push_back(output.journal(std::ranges::max(runs).filename()));
  awaitLeases(files);
  return std::ranges::any_of(
      files, [](const Path &file) { return isBeingWritten(file); });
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
  static std::optional<Lease> lease;
  lease.reset();
  if (hasLiveWriter(output) || !tryToLock(lock.get(), LockKind::Exclusive) ||
      lease.emplace(output.lock()).isContested())
    return Error{"another job is writing to " + quote(output.root.native())};
  // On a full disk, a follower takes the job before for this one.
  (void)writeAt(lock.get(), 0, asBytes(uniqueName()), output.lock());
  prepareForRescues(output);
  if (Status finished = finishSettingAside(output); !finished)
    return finished.error();
  removeDrafts(output);
  // A step that does not fit stays readable, and its own run has said so.
  (void)gatherAllSeries(output);
  return lock;
}

bool isFolderLocked(const OutputFolder &output) {
  return isBeingWritten(output.lock());
}

std::string nameAtLocking(const OutputFolder &output) {
  Expected<std::string> name = readFile(output.lock(), NAME_MAX);
  return name ? *name : "";
}

} // namespace ds
