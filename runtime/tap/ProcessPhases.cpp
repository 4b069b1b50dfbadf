#include "runtime/tap/ProcessPhases.h"

#include "runtime/tap/StagerLink.h"
#include <algorithm>
#include <memory>
#include <pthread.h>

namespace ds {

ProcessPhases &ProcessPhases::instance() {
  // Never destroyed: MPI may be called from a handler that runs at exit.
  static auto *only = new ProcessPhases;
  // A child has none of its parent's links, nor the thread with the lock.
  [[maybe_unused]] static int once =
      pthread_atfork(nullptr, nullptr, [] { std::construct_at(only); });
  return *only;
}

void ProcessPhases::add(StagerLink &link) {
  std::lock_guard lock(mutex);
  links.push_back(&link);
}

void ProcessPhases::remove(StagerLink &link) {
  std::lock_guard lock(mutex);
  std::erase(links, &link);
}

void ProcessPhases::beginCommunication() {
  std::lock_guard lock(mutex);
  if (communicating++ == 0)
    for (StagerLink *link : links)
      link->hint(Hint::ComputeEnds, /*isInferred=*/true);
}

void ProcessPhases::endCommunication() {
  std::lock_guard lock(mutex);
  communicating = std::max(communicating - 1, 0);
  if (communicating == 0)
    for (StagerLink *link : links)
      link->hint(Hint::ComputeBegins, /*isInferred=*/true);
}

} // namespace ds
