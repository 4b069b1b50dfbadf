// The part of StagerProtocol that says what each step has cost.

#include "runtime/stager/protocol/StagerProtocol.h"

namespace ds {

void StagerProtocol::measure(const StepView &view) {
  Step &step = view.step;
  StepRecord record{.stream = view.name,
                    .ordinal = view.ordinal,
                    .step = step.number,
                    .holdsHistory = step.history > 0};
  if (!std::exchange(step.isMeasured, true))
    for (const auto &[rank, held] : step.blocks)
      record.ranks.push_back(held.record);
  for (const PlannedService &planned :
       view.planner.planAt(view.ordinal).services) {
    Task &task = step.tasks.at(planned.key);
    if (task.duty != Duty::Owed || std::exchange(task.isMeasured, true))
      continue;
    StepRecord::OfService &entry = record.services.emplace_back(
        StepRecord::OfService{.service = view.planner.service(planned.key),
                              .planned = planned,
                              .published = advancedAt});
    if (!task.wasHeld)
      entry.published = task.publishedAt.value_or(advancedAt);
    for (const auto &[rank, held] : step.blocks) {
      const Part *part = held.block->outputOf(*entry.service);
      if (!part || !task.isOwedBy(rank))
        continue;
      entry.outputBytes += part->sizeBytes();
      entry.fellBack |= planned.inTap && held.record.inputBytes > 0 &&
                        held.record.times.kernel == 0;
    }
  }
  if (!record.ranks.empty() || !record.services.empty())
    effects.measured(std::move(record));
}

std::vector<LiveStream> StagerProtocol::liveStreams() const {
  std::vector<LiveStream> all;
  for (auto &[name, plan] : newestPlans()) {
    const StreamPlanner *planner =
        streams.contains(name) ? &streams.at(name).planner : nullptr;
    LiveStream &stream = all.emplace_back(
        LiveStream{name, planner ? planner->ranks() : 0, plan.edition});
    uint64_t next =
        std::max(plan.firstOrdinal, planner ? planner->offeredEnd() : 0);
    for (PlannedService &planned : plan.services) {
      ServiceRef service = planner ? planner->service(planned.key)
                                   : findService(planned.key.name);
      if (planner && service->specializes)
        planned.params = planner->paramsToSpecialize(planned.key);
      bool isPaused = planned.selection.pausedFrom <= next;
      stream.services.push_back({service, std::move(planned), isPaused});
    }
  }
  return all;
}

Backlog StagerProtocol::backlog() const {
  Backlog found{.usedBytes = memory.usedBytes};
  std::map<std::string, uint64_t> owed;
  for (const auto &[name, stream] : streams)
    for (const auto &[ordinal, step] : stream.steps) {
      found.heldSteps += step.isResting;
      for (const auto &[rank, held] : step.blocks)
        found.blocksToPull += held.state <= HeldBlock::State::Pulling;
      for (const auto &[key, task] : step.tasks)
        owed[key.name] += task.duty == Duty::Owed && !task.isDone();
      // Far back in the queue, a step has no tasks yet.
      if (const Plan &plan = stream.planner.planAt(ordinal); !step.isPlanned)
        for (const PlannedService &planned : plan.services)
          owed[planned.key.name] +=
              plan.dutyOf(planned, ordinal, step.number) == Duty::Owed;
    }
  for (const auto &[service, steps] : owed)
    if (steps > 0)
      found.owed.push_back({service, steps});
  return found;
}

void StagerProtocol::sample(const std::string &stream, int32_t rank) {
  streams.at(stream).rankToSample = rank;
  streams.at(stream).planner.sendToRank(rank, message::SendRaw{stream});
}

bool StagerProtocol::startProfile(const StepView &view, HeldBlock &held) {
  if (!std::exchange(held.isSample, false) || draining || !held.block->raw())
    return false;
  std::vector<OwedService> services;
  for (const PlannedService &planned :
       view.planner.planAt(view.ordinal).services)
    services.push_back({view.planner.service(planned.key),
                        *view.planner.paramsAt(planned, view.ordinal)});
  held.state = HeldBlock::State::Busy;
  ++inFlight;
  effects.profile({view.name, view.step.number, held.block->rank}, held.block,
                  std::move(services));
  return true;
}

void StagerProtocol::profiled(const BlockId &id) {
  --inFlight;
  stepOf(id).blocks.at(id.rank).state = HeldBlock::State::Here;
}

} // namespace ds
