// Where things are in an output folder.
#pragma once

#include "runtime/support/Files.h"

namespace ds {

struct OutputFolder {
  Path root;

  Path stepFile(const std::string &service, int64_t step) const;
  /// Those of a service's files that are there now, in order.
  std::vector<int64_t> steps(const std::string &service) const;

  Path state() const { return root / ".ds"; }
  Path contact() const { return state() / "contact"; }
  /// There while the stagers make way for those of the application's next
  /// launch.
  Path relaunchMark() const { return state() / "contact.next"; }
  /// Left by a tap or a command on another host, to ask for a network port.
  Path remoteRequest() const { return state() / "remote-request"; }
  Path lock() const { return state() / "lock"; }
  Path index() const { return state() / "index"; }
  /// Its continuation for stages' files, which have a writer of their own.
  Path stageIndex() const { return state() / "index.stages"; }
  Path runs() const { return state() / "runs"; }
  /// Call it before looking for a file that another host may have put in
  /// state(). NFS remembers that a name was missing until its folder is opened.
  void forgetMissingNames() const;
  /// Oldest first.
  std::vector<std::string> runNames() const;
  /// A run's journal and logs. Logs that belong to no run have an empty `run`.
  Path runFolder(const std::string &run) const {
    return run.empty() ? state() / "unclaimed" : runs() / run;
  }
  Path journal(const std::string &run) const {
    return runFolder(run) / "journal";
  }
  /// Only a run that has stages has one.
  Path stagesFolder(const std::string &run) const {
    return runFolder(run) / "stages";
  }
  /// The text of ds.toml as it was when the run began.
  Path configCopy(const std::string &run) const {
    return runFolder(run) / "ds.toml";
  }
  /// A name for a new log of `owner`; one owner's logs sort by age.
  Path newLog(const std::string &run, const std::string &owner) const;
  std::vector<Path> logs(const std::string &run) const;
  /// Of every run, and of none.
  std::vector<Path> allLogs() const;
  /// The `owner` that a log was named for.
  static std::string ownerOf(const Path &log);
  static std::string ownerName(int32_t rank) {
    return "rank-" + std::to_string(rank);
  }
};

/// A name that no other has, and that sorts by the time when it was made.
std::string uniqueName();

uint64_t randomNumber();

} // namespace ds
