#include "runtime/stager/protocol/StepMeasures.h"

namespace ds {

void measure(const StreamState &stream, uint64_t ordinal, HeldStep &step,
             const ProtocolContext &context) {
  StepRecord record{.stream = stream.name,
                    .ordinal = ordinal,
                    .step = step.number,
                    .holdsHistory = step.history > 0};
  if (!std::exchange(step.isMeasured, true))
    for (const auto &[rank, held] : step.blocks)
      record.ranks.push_back(held.record);
  for (const PlannedService &planned :
       stream.planner.planAt(ordinal).services) {
    ServiceTask &task = step.tasks.at(planned.key);
    if (task.duty != Duty::Owed || std::exchange(task.isMeasured, true))
      continue;
    StepRecord::OfService &entry = record.services.emplace_back(
        StepRecord::OfService{.service = stream.planner.service(planned.key),
                              .planned = planned,
                              .published = context.now});
    if (!task.wasHeld)
      entry.published = task.publishedAt.value_or(context.now);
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
    context.effects.measured(std::move(record));
}

Backlog measureBacklog(const Streams &streams, uint64_t usedBytes) {
  Backlog found{.usedBytes = usedBytes};
  std::map<std::string, uint64_t> owed;
  for (const auto &[name, stream] : streams)
    for (const auto &[ordinal, step] : stream.steps) {
      found.heldSteps += step.isResting;
      for (const auto &[rank, held] : step.blocks)
        found.blocksToPull += held.isYetToLand();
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

} // namespace ds
