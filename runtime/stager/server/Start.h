// What a stager must have before it can serve.
#pragma once

#include "runtime/journal/RunHistory.h"
#include "runtime/sched/PullScheduler.h"
#include "runtime/stager/group/Seat.h"
#include "runtime/stager/server/Listener.h"

namespace ds {

struct Start {
  Seat seat;
  Secret secret;
  RunHistory history;
  PullScheduler scheduler;
  Listener listener;
};

/// Also sets how this process is scheduled, and on which core.
Expected<Start> prepareToServe(const Config &config, const std::string &run,
                               Seat seat, const Secret &secret);

} // namespace ds
