// Carries messages between a job's stagers, over MPI, and finds out when they
// have all finished.
#pragma once

#include "runtime/stager/group/StagerGroupMessages.h"
#include "runtime/stager/group/TreeRank.h"
#include "runtime/stager/server/WorkerThread.h"

namespace ds {

/// For the loop's thread. While it lives, no other thread may call MPI.
class StagerGroupLink {
public:
  using Listener = std::function<void(stager_group::Message)>;

  /// `hear` is called on the loop. A stager that is alone makes no MPI call.
  StagerGroupLink(TreeRank treeRank, Mailbox &loop, Listener hear);
  ~StagerGroupLink();

  void tell(uint32_t stager, stager_group::Message outgoing);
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
