#include "runtime/stager/protocol/CheckpointOrder.h"

#include <algorithm>

namespace ds {
namespace {

/// How likely an application is to restart from a service's steps.
enum class Restartable : uint8_t { No, Perhaps, Yes };

Restartable restartabilityOf(const Service &service) {
  if (service.keepLast > 0)
    return Restartable::Yes;
  // A series too needs its steps in order.
  return service.storesSeries || (service.chainLength() == 0 &&
                                  service.program.slice.ranges.empty())
             ? Restartable::Perhaps
             : Restartable::No;
}

} // namespace

bool mayBeCheckpoint(const StreamState &stream) {
  const StreamPlanner &planner = stream.planner;
  return std::ranges::any_of(
      planner.newestPlan().services, [&](const PlannedService &planned) {
        return restartabilityOf(*planner.service(planned.key)) ==
               Restartable::Yes;
      });
}

void CheckpointOrder::logInOrder(HeldBlock &held) {
  const Block &own = *held.block;
  if (!mayBeCheckpoint(streams.at(own.stream)))
    return keeper.startLogging(held);
  uint64_t arrival = streams.at(own.stream).stepNumbered(own.step).arrival;
  std::multimap<uint64_t, HeldBlock *> earlierBlocks; // By arrival.
  // What is parked has been released, and so is in a log already.
  for (auto &[name, stream] : streams)
    for (uint64_t ordinal : stream.awake) {
      HeldStep &step = stream.steps.at(ordinal);
      if (name == own.stream ? step.number >= own.step : step.arrival > arrival)
        break;
      auto earlier = step.blocks.find(own.rank);
      if (earlier == step.blocks.end() || step.isResting)
        continue;
      HeldBlock &block = earlier->second;
      if (block.copies.inLog || block.dropped())
        continue;
      // The end of that work brings another advance().
      if (block.state == HeldBlock::State::Busy)
        return;
      if (block.state == HeldBlock::State::Here)
        earlierBlocks.emplace(step.arrival, &block);
    }
  for (auto [order, earlier] : earlierBlocks)
    keeper.startLogging(*earlier);
  keeper.startLogging(held);
}

bool CheckpointOrder::mustWaitItsTurn(const OutputId &id) {
  const StreamPlanner &planner = streams.at(id.stream).planner;
  Restartable restartable = restartabilityOf(*planner.service(id.service));
  // No file is written until all stagers are ready, so one can hold it back,
  // and goes by one order.
  if (restartable == Restartable::No || planner.ownRanks().empty() ||
      planner.ownRanks().front() != 0)
    return false;
  HeldStep &own = streams.at(id.stream).steps.at(id.ordinal);
  own.followsHeldStep = false;
  // Several stagers can finish files in another order than they began them, so
  // a series, and what is sure to be a checkpoint, take no chances.
  bool isJointSeries =
      planner.service(id.service)->storesSeries && !context.treeRank.isAlone();
  auto isAhead = [&](const std::pair<const ServiceKey, ServiceTask> &task) {
    return (task.first == id.service ? isJointSeries
                                     : restartable == Restartable::Yes)
               ? task.second.isDone()
               : task.second.isUnderWay();
  };
  for (const auto &task : own.tasks)
    if (restartabilityOf(*planner.service(task.first)) < restartable &&
        !isAhead(task))
      return true;

  for (const auto &[name, stream] : streams) {
    auto first = std::ranges::find_if(stream.steps, [&](const auto &each) {
      return !each.second.isPlanned ||
             !std::ranges::all_of(each.second.tasks, isAhead);
    });
    if (first == stream.steps.end())
      continue;
    const auto &[ordinal, step] = *first;
    if (name == id.stream && ordinal < id.ordinal)
      return true;
    // What lacks a block was not written first by all ranks, or is in a log.
    bool isComing =
        ordinal < stream.wholeEnd && !step.hasBlock(HeldBlock::State::Lost) &&
        (stream.stalls.empty() || ordinal < *stream.stalls.begin()) &&
        (step.isPlanned || !context.draining);
    if (name != id.stream && step.arrival < own.arrival && isComing &&
        (restartable == Restartable::Yes ||
         scheduler.priorityOf(name) >= scheduler.priorityOf(id.stream))) {
      own.followsHeldStep = scheduler.canHoldBack() || !step.isPlanned;
      return true;
    }
  }
  return false;
}

} // namespace ds
