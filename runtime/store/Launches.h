// Tells which logs were written together, so that no step is ever made of two
// launches' blocks.
#pragma once

#include "runtime/format/Files.h"
#include "runtime/format/Notes.h"

namespace ds {

struct Launch {
  std::vector<Path> logs;
  /// What its taps recorded, if they belonged to no run and a note has
  /// survived.
  std::optional<note::Configured> configured;
  /// Its one log may belong with others, but there is no telling which.
  bool isDoubtful = false;
};

/// Oldest first. All the logs in a run's folder are one launch.
std::vector<Launch> groupByLaunch(const std::vector<Path> &logs);

} // namespace ds
