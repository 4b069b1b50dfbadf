#include "runtime/jit/Cores.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <unistd.h>

namespace ds {
namespace {

/// Memory keeps no more busy.
constexpr long mostUsefulThreads = 16;

/// Each of these variables may be a list, whose first number is meant.
long firstNumberIn(std::initializer_list<const char *> variables,
                   long otherwise) {
  for (const char *variable : variables)
    if (const char *text = std::getenv(variable))
      if (long number = std::strtol(text, nullptr, 10); number > 0)
        return number;
  return otherwise;
}

unsigned countOwnThreads(int ranks) {
  long neighbours =
      firstNumberIn({"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS",
                     "PALS_LOCAL_SIZE", "SLURM_STEP_TASKS_PER_NODE"},
                    ranks);
  long wanted = std::min({mostUsefulThreads,
                          firstNumberIn({"OMP_NUM_THREADS"}, mostUsefulThreads),
                          sysconf(_SC_NPROCESSORS_ONLN) / neighbours});
  if (wanted < 2)
    return 1;
  cpu_set_t cores = findCores(wanted);
  return std::clamp<long>(CPU_COUNT(&cores), 1, wanted);
}

} // namespace

cpu_set_t findCores(unsigned wanted) {
  cpu_set_t cores{};
  sched_getaffinity(0, sizeof(cores), &cores);
  if (unsigned(CPU_COUNT(&cores)) >= wanted)
    return cores;
  std::error_code failure;
  for (std::filesystem::directory_iterator task("/proc/self/task", failure),
       end;
       task != end; task.increment(failure)) {
    cpu_set_t theirs{};
    auto id = pid_t(std::strtol(task->path().filename().c_str(), nullptr, 10));
    sched_getaffinity(id, sizeof(theirs), &theirs);
    CPU_OR(&cores, &cores, &theirs);
  }
  return cores;
}

unsigned ownThreads(int ranks) {
  static const unsigned count = countOwnThreads(ranks);
  return count;
}

} // namespace ds
