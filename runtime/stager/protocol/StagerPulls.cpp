// The part of StagerProtocol that asks the scheduler, and pulls as it says.

#include "runtime/stager/protocol/StagerProtocol.h"

#include <algorithm>

namespace ds {
namespace {

constexpr size_t outputsRemembered = 4;

} // namespace

/// The shortest of the last few, so that it errs towards haste.
Clock::duration StagerProtocol::Stream::interval() const {
  Clock::duration shortest{};
  for (size_t i = 1; i < outputTimes.size(); ++i)
    if (Clock::duration gap = outputTimes[i] - outputTimes[i - 1];
        i == 1 || gap < shortest)
      shortest = gap;
  return shortest;
}

void StagerProtocol::listOffers(Stream &stream, Step &step, Offers &offers) {
  if (step.arrival > stream.timedArrival) {
    stream.timedArrival = step.arrival;
    stream.outputTimes.push_back(offers.now);
    if (stream.outputTimes.size() > outputsRemembered)
      stream.outputTimes.pop_front();
  }
  const std::vector<int32_t> &ownRanks = stream.planner.ownRanks();
  size_t offeredBelow = 0;
  for (auto &[rank, held] : step.blocks) {
    bool followsNoGap =
        offeredBelow < ownRanks.size() && rank == ownRanks[offeredBelow];
    ++offeredBelow;
    if (held.state > HeldBlock::State::Pulling)
      continue;

    offers.noteRisk(step, held);
    auto forecast = forecasts.find(held.tap);
    PullRequest request{
        .rank = rank,
        .step = step.number,
        .sizeBytes = held.block->sizeBytes() - held.loggedBytes,
        .waiting = held.urgent || draining,
        .isDivisible = !held.logged && effects.isDivisible(held.tap),
        .hasStarted = held.state == HeldBlock::State::Pulling,
        .grantedBytes = held.allowed.totalBytes,
        .landedBytes = held.landedBytes,
        .offered = held.record.offered,
        .interval = stream.interval(),
        .arrival = step.arrival,
        .forecast = forecast == forecasts.end() ? nullptr : &forecast->second};
    scheduler.classify(*held.block, followsNoGap,
                       step.blocks.size() == ownRanks.size(), request);
    offers.blocks.push_back(&held);
    offers.requests.push_back(request);
  }
}

void StagerProtocol::Offers::noteRisk(const Step &step, const HeldBlock &held) {
  uint64_t &first = firstAtRisk.emplace(held.tap, UINT64_MAX).first->second;
  if (!held.logged)
    first = std::min(first, step.arrival);
}

/// If its rank died, a checkpoint that had landed would outlive an earlier
/// block that had not.
void StagerProtocol::holdBackCheckpoints(Offers &offers) const {
  size_t kept = 0;
  for (size_t i = 0; i < offers.blocks.size(); ++i) {
    HeldBlock *held = offers.blocks[i];
    const PullRequest &request = offers.requests[i];
    if (!request.hasStarted &&
        offers.firstAtRisk.at(held->tap) < request.arrival &&
        mayBeCheckpoint(held->block->stream))
      continue;
    offers.blocks[kept] = held;
    offers.requests[kept++] = request;
  }
  offers.blocks.resize(kept);
  offers.requests.resize(kept);
}

void StagerProtocol::startPulls(const Offers &offers) {
  memory.now = offers.now;
  PullDecision decision = scheduler.decide(offers.requests, memory);
  needsMemory |= decision.needsMemory;
  schedulerRetryAt = decision.retryAt;
  for (auto [chosen, bytes] : decision.grants) {
    HeldBlock &held = *offers.blocks[chosen];
    held.allowed.totalBytes += bytes;
    if (held.state == HeldBlock::State::Pulling) {
      effects.resume(held.tap, held.allowed);
      continue;
    }
    const Block &block = *held.block;
    held.state = HeldBlock::State::Pulling;
    held.allowed.pull = ++lastPull;
    charge(held);
    ++inFlight;
    effects.pull({block.stream, block.step, block.rank}, held.tap, block,
                 held.location, held.allowed);
  }
}

void StagerProtocol::paused(const BlockId &id, uint64_t landedBytes) {
  stepOf(id).blocks.at(id.rank).landedBytes = landedBytes;
}

} // namespace ds
