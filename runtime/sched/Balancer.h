// Decides how many workers each stage of a pipeline has. It reads no clock and
// does no I/O; docs/pipelines.md gives the rules.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace ds {

/// What is asked of a stage, and what its local manager has measured.
struct StageLoad {
  std::string name;
  uint32_t workers = 1; ///< 0: it is offline.
  uint32_t fewestWorkers = 1, mostWorkers = UINT32_MAX;
  int32_t priority = 0;
  double goalSeconds = 0; ///< 0: none.
  bool isEssential = true;
  bool isMpi = false;
  bool isPinned = false;          ///< Its user has chosen its size.
  std::vector<size_t> dependants; ///< Those downstream, however far.

  double stepsPerSecond = 0; ///< As the application makes them.
  double workSeconds = 0;    ///< For one step, over all the workers on it.
  uint64_t queued = 0;       ///< Steps that wait for a worker.
  double longestWaitSeconds = 0;

  /// How many workers the steps would keep busy.
  double demand() const { return stepsPerSecond * workSeconds; }
  /// What its slowest waiting step will have taken, or else its next one.
  double expectedLatency() const;
};

/// One change to any number of stages, which is made whole or not at all.
struct Trade {
  std::vector<uint32_t> workers; ///< Of each stage, afterwards.
  std::string why;
};

/// Absent if no stage is behind, or none that is can be helped.
std::optional<Trade> chooseTrade(std::span<const StageLoad> stages,
                                 uint32_t poolWorkers, bool mayTakeOffline);

} // namespace ds
