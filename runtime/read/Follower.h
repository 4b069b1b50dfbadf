// Gives each of a service's steps once, as it comes, from a file or from the
// stagers' memory. It says so if there is one that it cannot give.
#pragma once

#include "runtime/read/Announcements.h"
#include "runtime/read/Reader.h"

namespace ds::reading {

/// For one thread at a time.
class Follower {
public:
  /// With `skipsEndedJob`, neither the steps nor the end of a job that is over
  /// by now count.
  Follower(Reader &reader, bool skipsEndedJob);
  Follower(const Follower &) = delete;

  /// Gives up its seat. Otherwise its steps wait for the next follower.
  void sayGoodbye();

  std::unique_ptr<Step> next(int64_t after, double timeoutSeconds);
  /// Those that it has passed over, and not given since.
  std::vector<int64_t> missed() const;

private:
  using Fate = Announcements::Fate;

  void beginAfter(int64_t step);
  /// Whether it has given that step as this run wrote it, or a later one.
  bool hasGiven(int64_t step, const std::string &run = "") const {
    return done.contains(step) && done.at(step) >= run;
  }
  bool isWanted(int64_t step) const {
    return step > from && !stale.contains(step) &&
           (!hasGiven(step) || announced.contains(step));
  }
  void hearNews();
  bool hasEnded() const;
  /// Waits, and returns the next step in memory if one has come.
  std::optional<int64_t> awaitStep(Milliseconds wait);
  bool joinStagers();
  void listFiles();
  /// The lowest of `listed` that is below `end`, and that can be given.
  std::unique_ptr<Step> openListed(int64_t end);
  std::unique_ptr<Step> openLowest(std::optional<int64_t> inMemory);
  /// Warns of the steps that it cannot give. Throws if they have left memory
  /// and nothing says that this follower was not meant to get them.
  void passOver(int64_t before, bool isOver);

  Reader &reader;
  const bool skipsEndedJob;
  std::optional<Announcements> announcements;
  std::set<int64_t> stale; ///< An earlier job's.

  int64_t from = -1;
  std::optional<int64_t> last, highest; ///< Of those given.
  /// With the run that wrote it if it was given, and none if it was passed
  /// over.
  std::map<int64_t, std::optional<std::string>> done;
  /// Those that are not done, and those that a later launch has written again.
  std::map<int64_t, Fate> announced;
  /// The files to give next, so that a backlog is not listed for each step.
  std::set<int64_t> listed;
  bool hasSeenFiles = false;

  std::shared_ptr<Stagers> stagers;
  std::optional<Channel> lead;
  message::Follow request; ///< What the lead has yet to hear.
  /// The lead's count of files, now and when the folder was last listed.
  std::optional<uint64_t> filed, filedAtListing;
  std::optional<Instant> unreachableSince;
  bool hasWarned = false;
};

} // namespace ds::reading
