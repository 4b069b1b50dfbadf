// The part of ds.toml that runs on step files, in worker processes.
#pragma once

#include "runtime/config/Actions.h"
#include "runtime/config/Config.h"

#include <algorithm>

namespace ds {

inline constexpr uint32_t maxWorkers = 1 << 16;

/// A stage's workers, and what is asked of them.
struct Container {
  /// They are one MPI job, and not replicas that each take a step.
  bool isMpi = false;
  uint32_t workers = 0; ///< At the start. In a Graph, this is never 0.
  uint32_t fewestWorkers = 1, mostWorkers = maxWorkers;
  int32_t priority = 0;
  double goalSeconds = 0; ///< From its input to its output; 0: none.
  /// If absent, it is unless something that it depends on is not.
  std::optional<bool> isEssential;
  uint32_t retries = 2;
  double timeoutSeconds = 3600;
  uint64_t memoryBytes = uint64_t{1} << 30;
  DS_WIRE(isMpi, workers, fewestWorkers, mostWorkers, priority, goalSeconds,
          isEssential, retries, timeoutSeconds, memoryBytes)
};

/// The workers that all stages share.
struct Pool {
  uint32_t workers = 0; ///< 0: those that the stages start with.
  bool isManaged = true;
  std::vector<std::string> launcher, hosts;
  DS_WIRE(workers, isManaged, launcher, hosts)
};

struct StageInput {
  std::string producer;
  std::string folder; ///< The producer's name, or that of one of its parts.
  DS_WIRE(producer, folder)
};

/// A service becomes up to three: a join, a chain and one other action. The
/// last has its name, and the others end so.
inline const std::string joinSuffix = ".joined", chainSuffix = ".input";

/// The first piece of the service that ds.toml calls `name`.
inline std::string firstPieceOf(const std::string &name,
                                const std::vector<std::string> &unstored) {
  for (const std::string &suffix : {joinSuffix, chainSuffix})
    if (std::ranges::count(unstored, name + suffix) > 0)
      return name + suffix;
  return name;
}

struct StageConfig {
  ServiceConfig service; ///< Only a chain has operators.
  std::vector<StageInput> inputs;
  action::Any action;
  Container container;
  std::vector<std::string> signals; ///< That a plugin may send.
  std::string origin;
};

struct PipelineConfig {
  std::vector<StageConfig> stages; ///< Each comes after those that it reads.
  /// Services and stages whose files go once they have been read.
  std::vector<std::string> unstored;
  Pool pool;
  std::string poolOrigin;
};

} // namespace ds
