// `ds verify`: reads everything in an output folder, and changes nothing.
#pragma once

#include "runtime/journal/OutputFolder.h"

namespace ds {

struct Verification {
  uint64_t stepFiles = 0, stepsInSeries = 0;
  /// Those that could be read, but had no checksums, nor any in the index.
  uint64_t uncheckedFiles = 0;
  uint64_t logs = 0, loggedBlocks = 0;
  std::vector<Error> problems;
};

/// Checks step files and logged blocks against their checksums, and that the
/// ranks of each step, which wrote with no coordination, are all there and
/// agree.
Expected<Verification> verifyFolder(const OutputFolder &output);

/// Names the steps that were in memory for live readers when their job was
/// killed, and are in no file or log. No job may be running.
std::vector<Error> findLostLiveSteps(const OutputFolder &output);

} // namespace ds
