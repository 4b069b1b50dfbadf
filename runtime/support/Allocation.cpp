#include "runtime/support/Allocation.h"

#include "runtime/support/Files.h"

#include <cstdlib>
#include <fstream>
#include <unistd.h>

namespace ds {

std::optional<long> firstNumberIn(std::initializer_list<const char *> variables,
                                  long least) {
  for (const char *variable : variables)
    if (const char *text = std::getenv(variable))
      if (long number = std::strtol(text, nullptr, 10); number >= least)
        return number;
  return std::nullopt;
}

LaunchedRank launchedRank() {
  // The shell of `srun --pty` has the variables of its job step, and so do the
  // commands that are typed into it. But no other task runs those.
  bool wasTyped = std::getenv("SLURM_PTY_PORT") &&
                  firstNumberIn({"SLURM_TASK_PID"}) != getpid();
  if (wasTyped && !firstNumberIn({"OMPI_COMM_WORLD_SIZE", "MPI_LOCALNRANKS"}))
    return {};
  constexpr const char *launchers[][2] = {
      {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
      {"PMI_RANK", "PMI_SIZE"},
      {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}};
  for (const auto &[own, all] : launchers) {
    std::optional<long> rank = firstNumberIn({own}, /*least=*/0);
    if (std::optional<long> ranks = firstNumberIn({all}); rank && ranks)
      return {*rank, *ranks};
  }
  return {};
}

std::optional<long> localRanks() {
  return firstNumberIn({"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS",
                        "PALS_LOCAL_SIZE", "SLURM_STEP_TASKS_PER_NODE"});
}

std::optional<long> localRank() {
  return firstNumberIn({"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID",
                        "PALS_LOCAL_RANKID", "SLURM_LOCALID"},
                       /*least=*/0);
}

std::optional<uint64_t> memoryLimit() {
  // Version 1 says "no limit" with a number near 2^63, and version 2 in words.
  constexpr uint64_t none = uint64_t{1} << 60;
  uint64_t least = none;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string number, controllers, name;
       getline(groups, number, ':') && getline(groups, controllers, ':') &&
       getline(groups, name);) {
    if (!controllers.empty() && controllers != "memory")
      continue;
    Path folder = Path("/sys/fs/cgroup") / controllers;
    for (const Path &inner : "." / Path(name).relative_path()) {
      folder /= inner;
      std::ifstream file(folder / (controllers.empty()
                                       ? "memory.max"
                                       : "memory.limit_in_bytes"));
      if (uint64_t limit = 0; file >> limit)
        least = std::min(least, limit);
    }
  }
  return least < none ? std::optional(least) : std::nullopt;
}

} // namespace ds
