// Finds out what a job is doing, from its lead stager or else from its files.
#pragma once

#include "runtime/store/MetricsLog.h"

#include <nlohmann/json.hpp>

namespace ds {

enum class JobState : uint8_t {
  Running,
  /// Something holds the folder, and no stager answers.
  Busy,
  Ended
};

struct JobStatus {
  JobState state = JobState::Ended;
  std::string why; ///< If it is not running, the cause in words.
  Json figures;    ///< As docs/watching.md has them.
};

/// Fails only if `output` is no output folder.
Expected<JobStatus> readStatus(const OutputFolder &output);

/// What is at a JSON pointer; null if nothing is, as in a damaged file.
const Json &lookUp(const Json &root, const std::string &pointer);
/// The same, but empty unless it is an array.
const Json &listAt(const Json &root, const std::string &pointer);

} // namespace ds
