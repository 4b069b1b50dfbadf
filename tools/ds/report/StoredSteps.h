// Every step that a folder's services have stored. The journals say most of it,
// so that few files need be opened.
#pragma once

#include "runtime/journal/RunHistory.h"
#include "runtime/store/Hdf5.h"

namespace ds {

using Runs = std::map<std::string, RunHistory>; ///< By name, and so by age.

struct ReportedStep {
  int64_t step = 0;
  std::string run; ///< Empty unless the folder has its journal.
  uint32_t version = 0;
  std::string placement;
  /// Goes up when its service is paused.
  uint32_t spell = 0;
  bool complete = true, hasFile = false;
  uint64_t seen = 0, kept = 0, storedBytes = 0;
  std::optional<uint64_t> inputBytes; ///< Only a journal has it.
};

/// By service, then step.
using StoredSteps = std::map<std::string, std::vector<ReportedStep>>;

/// A file that cannot be read goes into `problems`.
Expected<StoredSteps> findStoredSteps(const OutputFolder &output,
                                      const Runs &runs,
                                      std::vector<Error> &problems);

/// Each of a run's switches, with a `previousStep` wherever one is known.
std::vector<note::Switched> switchesOf(const RunHistory &run);

/// Of a step file's /ds; empty if it has none.
std::string readLabel(hid_t file, const char *name);

} // namespace ds
