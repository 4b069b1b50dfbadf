// What a stager must have before it can serve.
#pragma once

#include "runtime/journal/RunHistory.h"
#include "runtime/sched/PullScheduler.h"
#include "runtime/stager/group/TreeRank.h"
#include "runtime/stager/server/Listener.h"

namespace ds {

struct Start {
  TreeRank treeRank;
  Secret secret;
  RunHistory history;
  PullScheduler scheduler;
  Listener listener;
};

/// Also sets how this process is scheduled, and on which core.
Expected<Start> prepareToServe(const Config &config, const std::string &run,
                               TreeRank treeRank, const Secret &secret);

} // namespace ds
