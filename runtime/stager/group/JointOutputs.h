// How a stager group specializes and publishes a step together, as a state
// machine with no I/O of its own.
//
//   Report ^      each stager outlines its blocks, and merges their features;
//   Write v       the lead lays the file out, and gives each its turn;
//   Wrote ^       each writes its own blocks;
//   Published v   the lead gives the file its name.
//
// A step for memory leaves out Write and Wrote. The stagers keep the blocks,
// and the lead their reports, so that it can go on from there if the step is
// not read.
#pragma once

#include "runtime/stager/protocol/StagerEffects.h"

#include <deque>
#include <set>

namespace ds {

class JointOutputs {
public:
  /// At most `writers` stagers write at a time.
  JointOutputs(TreeRank treeRank, uint32_t writers, StagerEffects &effects,
               MemoryEffects *memory)
      : treeRank(treeRank), freeTurns(writers), effects(effects),
        memory(memory) {}

  // For a stager's own blocks.

  void specialize(const OutputId &id, const ServiceStep &own);
  /// Every stager must be about to do the same: the blocks stay in use until
  /// the Published.
  void publish(const OutputId &id, ServiceStep own, bool mustKeep);
  void outlineByRank(const OutputId &id);
  void write(stager_group::Write order);
  void notePublished(const stager_group::Published &result);

  // The lead's. Each `sum` speaks for all ranks.

  void specializeAll(const stager_group::Contribution &sum,
                     const ServiceRef &service, const ParamSet &latest);
  void layOut(stager_group::Contribution sum, const ServiceRef &service);
  void noteWritten(const stager_group::Wrote &wrote);
  /// For a step in memory that its readers are done with.
  void noteRead(const stager_group::Published &news);
  /// Those in memory go to files, and so do all that follow.
  void stopShowing();
  bool isSpecializing() const { return specializing > 0; }
  bool idle() const { return drafts.empty() && specializing == 0; }

private:
  struct Drafted {
    int64_t step = 0;
    bool mustKeep = false;
    size_t unwritten = 0;
    Status written;
    uint64_t ownFileBytes = 0;
  };

  /// This stager's own blocks, if it has any part in the output.
  std::optional<ServiceStep> shareOf(const OutputId &id) const;
  void outline(stager_group::Contribution report);
  void hold(stager_group::Contribution report);
  void show(stager_group::Contribution sum, const ServiceRef &service);
  void giveTurns();
  void conclude(const OutputId &id);

  TreeRank treeRank;
  uint32_t freeTurns;
  StagerEffects &effects;
  MemoryEffects *memory; ///< Null where no service needs it.
  std::map<OutputId, ServiceStep> shares;
  std::set<OutputId> held; ///< `memory` has these, in place of `shares`.
  std::map<OutputId, std::pair<stager_group::Contribution, ServiceRef>> shown;
  bool isShowing = true;
  std::map<OutputId, Drafted> drafts;
  std::deque<stager_group::Write> awaitingTurn;
  size_t specializing = 0;
};

} // namespace ds
