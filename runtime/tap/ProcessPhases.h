// Passes what the process's MPI calls show of its phases to each of its taps.
#pragma once

#include <mutex>
#include <vector>

namespace ds {

class StagerLink;

/// The process computes while none of its threads is communicating.
class ProcessPhases {
public:
  static ProcessPhases &instance();

  void add(StagerLink &link);
  void remove(StagerLink &link);
  void beginCommunication();
  void endCommunication();

private:
  std::mutex mutex;
  std::vector<StagerLink *> links;
  int communicating = 0;
};

} // namespace ds
