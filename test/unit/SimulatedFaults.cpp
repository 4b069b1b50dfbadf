// The part of SimulatedJob that breaks things, and does what taps and `ds run`
// do about it.

#include "runtime/journal/Inheritance.h"
#include "test/unit/SimulatedJob.h"

#include <algorithm>
#include <gtest/gtest.h>

namespace ds::test {

void SimulatedJob::addFaults(std::vector<Event> &events) {
  // Once a rank has ended, only recovery can finish what it had logged.
  if (scenario.ranksReturn &&
      std::ranges::count(ranks, Phase::Done, &Rank::phase) > 0)
    scenario.cuts = scenario.restarts = 0;
  if (scenario.cuts > 0 && chance(4))
    events.emplace_back([this] {
      --scenario.cuts;
      cutLink(ranks[random() % ranks.size()].peer);
    });
  if (scenario.restarts > 0 && chance(2))
    events.emplace_back([this] { areDead = true; });
  if (scenario.isKilled && chance(1))
    events.emplace_back([this] { wasKilled = true; });
  if (scenario.deaths > 0 && chance(4) &&
      std::ranges::count(ranks, Phase::Opening, &Rank::phase) == 0)
    events.emplace_back([this] { killRank(int32_t(random() % ranks.size())); });
}

/// Not the second, before which a tap has no stride to go by, nor the last.
bool SimulatedJob::skips(int32_t r) {
  uint64_t output = ranks[r].ordinal;
  auto others = droppedBlocks.lower_bound({output, 0});
  if (scenario.skips == 0 || scenario.ranks == 1 || output < 2 ||
      output + 1 >= uint64_t(scenario.outputs) ||
      (others != droppedBlocks.end() && others->first == output) || !chance(15))
    return false;
  --scenario.skips;
  isDisrupted = true;
  droppedBlocks.emplace(output, r);
  return true;
}

RunHistory SimulatedJob::history() const {
  RunHistory history;
  for (const note::Note &entry : notes)
    history.take(entry);
  return history;
}

Inheritance SimulatedJob::inheritanceAt(Replay::Output first) const {
  size_t left = scenario.earlierRuns.size();
  return findInheritance({configured, streamName, first, /*isRestart=*/true},
                         [&]() -> std::optional<RunHistory> {
                           if (left == 0)
                             return std::nullopt;
                           return scenario.earlierRuns[--left];
                         });
}

SimulatedJob::Rank *SimulatedJob::rankOf(PeerId tap) {
  auto rank = std::ranges::find(ranks, tap, &Rank::peer);
  return rank == ranks.end() ? nullptr : &*rank;
}

void SimulatedJob::cutLink(PeerId tap) {
  Rank *rank = rankOf(tap);
  if (!rank)
    return;
  isDisrupted = rank->cut = true;
  rank->toStager.resize(random() % (rank->toStager.size() + 1));
  rank->toTap.resize(random() % (rank->toTap.size() + 1));
}

void SimulatedJob::noticeDeparture(int32_t r) {
  using Kind = stager_group::RankStatus::Kind;
  Rank &rank = ranks[r];
  SimulatedStager &stager = stagerOf(r);
  rank.stagerKnows = true;
  stager.protocol.tapLeft(rank.peer, rank.saidGoodbye);
  stager.kernels.unsubscribe(rank.peer);
  if (!rank.saidGoodbye && (!scenario.ranksReturn || rank.phase == Phase::Done))
    stager.tell(0, stager_group::RankStatus{r, deadRanks.contains(r)
                                                   ? Kind::Died
                                                   : Kind::Finalized});
}

void SimulatedJob::reconnect(int32_t r) {
  Rank &rank = ranks[r];
  // The stager drops a tap's old connection when it sees the new one.
  if (!rank.stagerKnows)
    noticeDeparture(r);
  rank.resendQueue.noteSkipped(rank.protocol.skippedOutputs(streamName));
  rank.protocol = TapProtocol(r, timeout, now);
  rank.peer = ++lastPeer;
  rank.toStager.clear();
  rank.toTap.clear();
  rank.cut = rank.stagerKnows = false;
  rank.phase = Phase::Returning;
  rank.protocol.open(streamName, rank.resendQueue.progress());
  pump(rank);
}

void SimulatedJob::retrace(int32_t r) {
  Rank &rank = ranks[r];
  if (const message::Opened *opened = rank.protocol.opened(streamName)) {
    ++returns;
    ASSERT_EQ(opened->refusal, "");
    auto offers = rank.resendQueue.retrace(
        opened->lastStep,
        {.stream = streamName, .rank = r, .ranks = scenario.ranks}, rank.log,
        "");
    ASSERT_TRUE(offers);
    for (message::Offer &offer : *offers) {
      EXPECT_EQ(offer.block.step,
                stepOf(scenario.firstOutput + offer.block.ordinal));
      rank.protocol.offerAgain(std::move(offer));
    }
  }
  rank.phase = rank.ordinal == uint64_t(scenario.outputs) ? Phase::Flushing
                                                          : Phase::Computing;
  if (rank.phase == Phase::Computing)
    foresee(rank);
  pump(rank);
}

void SimulatedJob::killRank(int32_t r) {
  --scenario.deaths;
  if (ranks[r].phase == Phase::Done)
    return;
  deadRanks.insert(r);
  cutLink(ranks[r].peer);
  ranks[r].toTap.clear();
  ranks[r].phase = Phase::Done;
}

bool SimulatedJob::write(const note::Note &entry) {
  if (!areDead && scenario.restarts > 0 && chance(1)) {
    areDead = true;
    ++tornWrites;
  }
  if (!areDead)
    notes.push_back(*decode<note::Note>(encode(entry), "note"));
  return !areDead;
}

void SimulatedJob::restartStagers() {
  --scenario.restarts;
  commandsSent = int(verdicts.size());
  for (Rank &rank : ranks) {
    cutLink(rank.peer);
    rank.toStager.clear();
    rank.stagerKnows = true;
  }
  areDead = false;
  for (SimulatedStager &stager : stagers)
    stager.closeLog(/*keep=*/true);
  work.clear();
  groupLinks.clear();
  drafts.clear();
  stagersWriting = 0;
  stagers.clear();

  RunHistory left = history();
  for (const auto &[name, file] : files)
    left.take(note::Published{file.service->key, file.step});
  startStagers();
  for (SimulatedStager &stager : stagers)
    stager.protocol.resume(left, leftByStagers);
}

} // namespace ds::test
