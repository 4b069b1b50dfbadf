// A run to whose steps earlier runs' give way. From the first whole step that
// it writes of a service, theirs are set aside, and their logs yield no more.
// Only the holder of the folder's lock changes anything here.
#pragma once

#include "runtime/journal/OutputFolder.h"

#include <map>

namespace ds {

/// Before the run writes anything.
Status markAsRestart(const OutputFolder &output, const std::string &run);
bool isRestart(const OutputFolder &output, const std::string &run);

/// Whether `writer`, which a step file names, came before `run`.
bool isEarlierRun(const OutputFolder &output, const std::string &writer,
                  const std::string &run);

/// If `run` is a restart, sets aside earlier runs' steps of the service after
/// `step`, and notes that they are superseded from it on.
Status supersedeFrom(const OutputFolder &output, const std::string &run,
                     const std::string &service, int64_t step);

/// Whether the file of the step, if there is one, is an earlier run's, which
/// gives way to `run`.
bool givesWay(const OutputFolder &output, const std::string &run,
              const std::string &service, int64_t step);

/// Gives a finished `draft` the step's name, by `rename`. A restart's first
/// whole step supersedes the earlier runs' once it is in place; one that is
/// incomplete takes nothing's place.
Status putInPlace(const OutputFolder &output, const std::string &run,
                  const std::string &service, int64_t step, const Path &draft,
                  const std::function<Status()> &rename);

/// The same as supersedeFrom(), for a step that the restart has no file for: an
/// earlier run's is set aside too.
Status passOver(const OutputFolder &output, const std::string &run,
                const std::string &service, int64_t step);

/// Stages' workers, and the members of a recovery, take turns at a restart.
FileDescriptor awaitTurn(const OutputFolder &output, const std::string &run);
/// Where the files go that `run` supersedes.
OutputFolder asideFolder(const OutputFolder &output, const std::string &run);
/// The steps between these two of which it has a file, and the output folder
/// none.
std::vector<int64_t> stepsSetAside(const OutputFolder &output,
                                   const std::string &run, int64_t after,
                                   int64_t before);

/// Undoes all that the restart `dead` has done to step files and logs.
Status abandon(const OutputFolder &output, const std::string &dead);

/// Finishes what a restart that was killed had begun to set aside, or undoes it
/// if the restart's own step never took its place.
Status finishSettingAside(const OutputFolder &output);

/// What later runs have superseded of one run.
class Superseded {
public:
  Superseded(const OutputFolder &output, const std::string &run);

  bool contains(const std::string &service, int64_t step) const;
  bool goesOn(const std::string &service) const {
    return isWhole || firstSteps.contains(service);
  }
  bool empty() const { return !isWhole && firstSteps.empty(); }
  /// Puts one of the run's logs with the files that were set aside.
  Status setAside(const Path &log) const;

  bool operator==(const Superseded &) const = default;

private:
  std::map<std::string, int64_t> firstSteps; ///< By service.
  bool isWhole = false;                      ///< The run was abandoned.
  Path logFolder;
};

} // namespace ds
