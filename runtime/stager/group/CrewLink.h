// Carries messages between a job's stagers, over MPI, and finds out when they
// have all finished.
#pragma once

#include "runtime/stager/group/CrewMessages.h"
#include "runtime/stager/group/Seat.h"
#include "runtime/stager/server/Executor.h"

namespace ds {

/// For the loop's thread. While it lives, no other thread may call MPI.
class CrewLink {
public:
  using Listener = std::function<void(crew::Message)>;

  /// `hear` is called on the loop. A stager that is alone makes no MPI call.
  CrewLink(Seat seat, Mailbox &loop, Listener hear);
  ~CrewLink();

  void tell(uint32_t stager, crew::Message outgoing);
  /// `isAtRest` says that this stager has drained, and that only a message
  /// could give it more to do. Returns whether that holds for all, and no
  /// message is on its way.
  bool allAreAtRest(bool isAtRest);

private:
  class Courier;

  uint32_t self;
  Mailbox &loop;
  Listener hear;
  uint64_t told = 0, heard = 0;
  std::unique_ptr<Courier> courier;
};

} // namespace ds
