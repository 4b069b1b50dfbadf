// A stager's logs of the steps that wait for live readers, and that their taps
// could not keep. A log goes once all its steps have been read or filed.
#pragma once

#include "runtime/journal/Log.h"
#include "runtime/stager/group/StagerGroupMessages.h"
#include "runtime/store/write/StepFile.h"

#include <list>
#include <set>

namespace ds {

/// For one thread.
class ReaderLogs {
public:
  explicit ReaderLogs(std::function<Path()> newName)
      : newName(std::move(newName)) {}

  /// They are of one step, and each rank gets one block with all their parts.
  Status append(const std::map<OutputId, ServiceStep> &outputs);
  void forget(const OutputId &id);

private:
  struct File {
    explicit File(Path path) : writer(std::move(path)) {}

    LogWriter writer;
    std::set<OutputId> outputs;
    uint64_t sizeBytes = 0;
  };

  std::function<Path()> newName;
  std::list<File> files;
};

} // namespace ds
