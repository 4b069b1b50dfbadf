#include "runtime/stager/protocol/PullQueue.h"

#include "runtime/stager/protocol/CheckpointOrder.h"

#include <algorithm>

namespace ds {
namespace {

constexpr size_t outputsRemembered = 4;

} // namespace

/// The shortest of the last few, so that it errs towards haste.
Clock::duration PullQueue::Pace::interval() const {
  Clock::duration shortest{};
  for (size_t i = 1; i < times.size(); ++i)
    if (Clock::duration gap = times[i] - times[i - 1]; i == 1 || gap < shortest)
      shortest = gap;
  return shortest;
}

void PullQueue::add(const StreamState &stream, HeldStep &step) {
  Pace &pace = paces[stream.name];
  if (step.arrival > pace.lastArrival) {
    pace.lastArrival = step.arrival;
    pace.times.push_back(context.now);
    if (pace.times.size() > outputsRemembered)
      pace.times.pop_front();
  }
  const std::vector<int32_t> &ownRanks = stream.planner.ownRanks();
  size_t offeredBelow = 0;
  for (auto &[rank, held] : step.blocks) {
    bool followsNoGap =
        offeredBelow < ownRanks.size() && rank == ownRanks[offeredBelow];
    ++offeredBelow;
    if (!held.isYetToLand())
      continue;

    noteRisk(step, held);
    auto forecast = forecasts.find(held.tap);
    PullRequest request{
        .rank = rank,
        .step = step.number,
        .sizeBytes = held.block->sizeBytes() - held.copies.mappedBytes,
        .waiting = held.urgent || context.draining,
        .isDivisible =
            !held.copies.inLog && context.effects.isDivisible(held.tap),
        .hasStarted = held.state == HeldBlock::State::Pulling,
        .grantedBytes = held.pull.allowed.totalBytes,
        .landedBytes = held.pull.landedBytes,
        .offered = held.record.offered,
        .interval = pace.interval(),
        .arrival = step.arrival,
        .forecast = forecast == forecasts.end() ? nullptr : &forecast->second};
    scheduler.classify(*held.block, followsNoGap,
                       step.blocks.size() == ownRanks.size(), request);
    offers.blocks.push_back(&held);
    offers.requests.push_back(request);
  }
}

void PullQueue::addBacklog(const HeldStep &first) {
  for (const auto &[rank, held] : first.blocks)
    if (held.isYetToLand())
      noteRisk(first, held);
}

void PullQueue::noteRisk(const HeldStep &step, const HeldBlock &held) {
  uint64_t &first =
      offers.firstAtRisk.emplace(held.tap, UINT64_MAX).first->second;
  if (!held.copies.inLog)
    first = std::min(first, step.arrival);
}

/// If its rank died, a checkpoint that had landed would outlive an earlier
/// block that had not.
void PullQueue::holdBackCheckpoints(const Streams &streams) {
  size_t kept = 0;
  for (size_t i = 0; i < offers.blocks.size(); ++i) {
    HeldBlock *held = offers.blocks[i];
    const PullRequest &request = offers.requests[i];
    if (!request.hasStarted &&
        offers.firstAtRisk.at(held->tap) < request.arrival &&
        mayBeCheckpoint(streams.at(held->block->stream)))
      continue;
    offers.blocks[kept] = held;
    offers.requests[kept++] = request;
  }
  offers.blocks.resize(kept);
  offers.requests.resize(kept);
}

PullDecision PullQueue::startPulls(const Streams &streams) {
  holdBackCheckpoints(streams);
  PullState state = keeper.budget();
  state.now = context.now;
  PullDecision decision = scheduler.decide(offers.requests, state);
  for (size_t i = 0; i < offers.blocks.size(); ++i) {
    HeldBlock &held = *offers.blocks[i];
    bool isGentle = scheduler.isGentle(offers.requests[i], context.now);
    if (std::exchange(held.pull.allowed.isGentle, isGentle) != isGentle &&
        held.state == HeldBlock::State::Pulling)
      context.effects.resume(held.tap, held.pull.allowed);
  }
  for (auto [chosen, bytes] : decision.grants) {
    HeldBlock &held = *offers.blocks[chosen];
    held.pull.allowed.totalBytes += bytes;
    if (held.state == HeldBlock::State::Pulling)
      context.effects.resume(held.tap, held.pull.allowed);
    else
      keeper.startPull(held);
  }
  offers = {};
  return decision;
}

} // namespace ds
