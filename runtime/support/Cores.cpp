#include "runtime/support/Cores.h"

#include "runtime/support/Allocation.h"
#include "runtime/support/Threads.h"

#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <sched.h>
#include <unistd.h>
#include <vector>

namespace ds {
namespace {

/// Memory keeps no more busy.
constexpr long mostUsefulThreads = 16;

/// A new thread inherits its maker's cores. OpenMP often binds that thread to
/// one, and then the rank's others are found in those of its other threads.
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

unsigned countOwnThreads(int ranks) {
  long neighbours = localRanks().value_or(ranks);
  long wanted =
      std::min({mostUsefulThreads,
                firstNumberIn({"OMP_NUM_THREADS"}).value_or(mostUsefulThreads),
                sysconf(_SC_NPROCESSORS_ONLN) / neighbours});
  if (wanted < 2)
    return 1;
  cpu_set_t cores = findCores(wanted);
  return std::clamp<long>(CPU_COUNT(&cores), 1, wanted);
}

} // namespace

void shareOut(unsigned threads, size_t pieces,
              const std::function<void(size_t)> &work) {
  std::atomic<size_t> next = 0;
  std::vector<std::exception_ptr> thrown(
      std::clamp<size_t>(pieces, 1, threads));
  auto takePieces = [&](size_t thread) {
    try {
      for (size_t piece = next++; piece < pieces; piece = next++)
        work(piece);
    } catch (...) {
      thrown[thread] = std::current_exception();
    }
  };
  std::vector<std::thread> others;
  others.reserve(thrown.size() - 1);
  cpu_set_t cores = thrown.size() > 1 ? findCores(thrown.size()) : cpu_set_t();
  for (size_t i = 1; i < thrown.size(); ++i) {
    try {
      others.push_back(
          startQuietThread("ds-kernel", [&, i] { takePieces(i); }));
    } catch (const std::exception &) {
      break; // Fewer threads take more pieces each.
    }
    pthread_setaffinity_np(others.back().native_handle(), sizeof(cores),
                           &cores);
  }
  takePieces(0);
  for (std::thread &thread : others)
    thread.join();
  for (const std::exception_ptr &each : thrown)
    if (each)
      std::rethrow_exception(each);
}

unsigned ownThreads(int ranks) {
  static const unsigned count = countOwnThreads(ranks);
  return count;
}

} // namespace ds
