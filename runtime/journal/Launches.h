// Tells which logs were written together, so that no step is ever made of two
// launches' blocks.
#pragma once

#include "runtime/journal/Notes.h"
#include "runtime/support/Files.h"

#include <set>

namespace ds {

/// Ranks of one launch that have ended, as far as it takes to tell whether
/// another process can be one of them.
class Kin {
public:
  void add(const note::Origin &origin) { parents.insert(origin.parent); }
  void noteEnd(int64_t lastSeenMs) {
    firstEndMs = std::min(firstEndMs, lastSeenMs);
  }
  void noteDeath(int64_t unixMs) {
    firstDeathMs = std::min(firstDeathMs, unixMs);
  }
  /// It was started after one of these was seen to die; or by someone else,
  /// after one was last heard of. Neither of those says much alone: each host
  /// has its own parent, and a rank can fall silent very soon.
  bool excludes(const note::Origin &origin) const {
    return origin.bornMs > firstDeathMs ||
           (!parents.contains(origin.parent) && origin.bornMs > firstEndMs);
  }
  /// The same, and the launcher itself says that it is another job.
  bool isOfAnotherJob(const note::Origin &origin) const;

private:
  std::set<std::string> parents;
  int64_t firstEndMs = INT64_MAX, firstDeathMs = INT64_MAX;
};

/// Of the calling process.
note::Origin ownOrigin();

/// The same for all ranks of a launch; 0 under `ds run`.
uint64_t launchChecksum(const note::Configured &configured);

struct Launch {
  std::vector<Path> logs;
  /// That of its first log, which sorts by age with the names of runs.
  std::string name;
  /// What its first tap recorded, if that belonged to no run and the note has
  /// survived.
  std::optional<note::Configured> configured;
  std::set<uint64_t> writers; ///< Of its blocks, if it belongs to no run.
  /// Its logs may belong with others, but there is no telling which.
  bool isDoubtful = false;
  /// Some rank has no log, and none has died, so the rest may be yet to start.
  bool mayGrow = false;
};

/// Oldest first. All the logs in a run's folder are one launch.
std::vector<Launch> groupByLaunch(const std::vector<Path> &logs);

} // namespace ds
