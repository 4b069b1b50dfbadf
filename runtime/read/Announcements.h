// What a job's journals say of one service, as they grow. By them a follower
// knows of steps that it cannot find, and of those that are not in files.
#pragma once

#include "runtime/journal/Notes.h"
#include "runtime/journal/OutputFolder.h"

#include <map>

namespace ds::reading {

class Announcements {
public:
  /// Of the newest job and all later ones. With `skipsEndedJob`, the newest
  /// counts only if it is still running.
  Announcements(OutputFolder output, std::string service, bool skipsEndedJob);

  enum class Fate : uint8_t { Stored, Incomplete, Pending };
  /// What has been noted since the last call, in order.
  std::vector<std::pair<int64_t, Fate>> readNew();

  /// Whether one of those jobs has begun by now.
  bool hasBegun() const;
  std::string newestRun() const {
    return offsets.empty() ? "" : offsets.rbegin()->first;
  }
  /// These two are as of readNew().
  bool storesInMemory() const { return isInMemory; }
  bool countsReaders() const { return readers > 0; }
  /// Runs before this one are of earlier jobs.
  const std::string &firstRun() const { return first; }

private:
  void noteService(const Service &version);

  const OutputFolder output;
  const std::string service;
  std::string first;
  std::map<std::string, uint64_t> offsets; ///< By run.
  /// These tell of windows and of stages.
  std::map<Path, uint64_t> indexOffsets;
  bool isInMemory = false;
  uint32_t readers = 0;
  bool hasWindow = false; ///< Then the journal notes outputs, and not files.
};

/// Whether the newest run keeps the service's steps in memory, and is running.
bool isServedFromMemory(const OutputFolder &output, const std::string &service);

} // namespace ds::reading
