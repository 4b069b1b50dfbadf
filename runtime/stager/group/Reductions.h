// Sums the stagers' reports up their tree. Outputs finish in different orders
// on different stagers, so these are not MPI's collectives, which must be
// called in one order; and the sum of features has no fixed size.
#pragma once

#include "runtime/stager/protocol/StagerEffects.h"

namespace ds {

class Reductions {
public:
  Reductions(TreeRank treeRank, StagerEffects &effects)
      : treeRank(treeRank), effects(effects) {}

  /// At the lead. Starts a count of members once all of a stream's ranks are
  /// counted.
  void count(const stager_group::Count &counted);
  void noteMemberCount(const stager_group::MemberCount &memberCount);
  /// Takes this stager's report or a child's. At the lead, returns the sum once
  /// it speaks for every rank.
  std::optional<stager_group::Contribution>
  add(stager_group::Contribution report);
  /// Forgets what was reported as offered. False if it is out of date.
  bool recount(const stager_group::Recount &wanted);
  uint64_t recountsOf(const std::string &stream) { return recounts[stream]; }

private:
  TreeRank treeRank;
  StagerEffects &effects;
  struct Counts {
    std::vector<stager_group::Count> byStager;
    std::map<int32_t, int64_t> totals; ///< By the `ranks` that they give.
  };

  std::map<std::string, Counts> counts;
  std::map<std::string, int32_t> ranksInBranch;
  std::map<std::string, uint64_t> recounts;
  std::set<std::string> awaitingRecount;
  std::map<std::pair<stager_group::Round, OutputId>, stager_group::Contribution>
      sums;
};

} // namespace ds
