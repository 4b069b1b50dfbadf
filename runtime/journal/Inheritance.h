// Works out, from the journals of earlier runs, the state that a stream would
// be in at some step if the application had never stopped.
#pragma once

#include "runtime/journal/RunHistory.h"

namespace ds {

struct Heir {
  const note::RunBegan &began;
  std::string stream;
  Replay::Output first; ///< The first of its outputs that is known.
  /// Without this, a launch that begins at the very beginning starts afresh.
  bool isRestart = false;
  std::set<std::string> stages; ///< Names that no service may come back under.
};

/// Each call gives the next older run, or nothing once there are no more.
using EarlierRuns = std::function<std::optional<RunHistory>()>;

/// The runs before `run` whose journals can be read.
EarlierRuns runsBefore(const OutputFolder &output, const std::string &run);

Inheritance findInheritance(const Heir &heir, const EarlierRuns &earlier);

} // namespace ds
