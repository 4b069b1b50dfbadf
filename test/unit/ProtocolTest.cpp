// The protocol's promises, under seeded schedules. $DS_SEEDS sets how many.

#include "test/unit/SimulatedJob.h"

#include <algorithm>
#include <cstring>
#include <gtest/gtest.h>

namespace ds::test {
namespace {

/// What the schedules reached, so that a test cannot pass by reaching nothing.
struct Coverage {
  int inTap = 0, specialized = 0, inStager = 0, stagerLogged = 0;
  int pushedFiles = 0, refusedPushes = 0, unpublished = 0;
};

/// The versions that hold for an output, with the first output of each.
std::map<std::string, std::pair<uint32_t, uint64_t>>
versionsAt(const SimulatedJob &job, unsigned seed, uint64_t ordinal) {
  std::map<std::string, std::pair<uint32_t, uint64_t>> versions = {
      {"lagged", {1, 0}}, {"eager", {1, 0}}};
  if (seed % 2)
    versions["staged"] = versions["whole"] = {1, 0};
  for (const auto &[service, firstOrdinal] : job.journal)
    if (firstOrdinal <= ordinal)
      versions[service.key.name] = {service.key.version, firstOrdinal};
  return versions;
}

/// What `lag` promises, worked out with no protocol at all.
ParamSet laggedParams(const Service &service, uint64_t firstOrdinal,
                      uint64_t ordinal) {
  int64_t value = 0;
  std::memcpy(&value, service.params[0].value.data(), sizeof(value));
  for (uint64_t earlier = firstOrdinal; earlier + service.lag <= ordinal;
       ++earlier)
    value = nextParam(value, SimulatedJob::stepOf(earlier));
  return paramsOf(value);
}

void checkFile(const ServiceStep &file, uint32_t version, uint64_t firstOrdinal,
               uint64_t ordinal, Coverage &reached) {
  EXPECT_EQ(file.service->key.version, version);
  if (file.service->lag > 0) {
    EXPECT_EQ(file.params, laggedParams(*file.service, firstOrdinal, ordinal));
  }
  reached.pushedFiles += firstOrdinal > 0;
  for (const BlockRef &block : file.blocks) {
    const Part &part = *block->outputOf(*file.service);
    EXPECT_EQ(part.params, file.params);
    reached.inTap += !part.isRaw() && part.maker == Maker::Tap;
    reached.specialized += part.maker == Maker::TapSpecialized;
    reached.inStager += part.maker == Maker::Elsewhere;
  }
}

/// One step, one version: this holds also for blocks that only a log has.
void checkTapsAgreed(const SimulatedJob &job, unsigned seed) {
  std::map<std::pair<std::string, uint64_t>, ParamSet> used;
  for (const auto &[key, file] : job.files)
    used[key] = file.params;
  for (const auto &[ordinal, part] : job.filteredInTaps) {
    EXPECT_EQ(part.service.version,
              versionsAt(job, seed, ordinal).at(part.service.name).first);
    EXPECT_EQ(used.try_emplace({part.service.name, ordinal}, part.params)
                  .first->second,
              part.params);
  }
}

void checkOutput(const SimulatedJob &job, const Scenario &scenario,
                 unsigned seed, uint64_t ordinal, Coverage &reached) {
  for (const auto &[name, version] : versionsAt(job, seed, ordinal)) {
    auto file = job.files.find({name, ordinal});
    if (file != job.files.end())
      checkFile(file->second, version.first, version.second, ordinal, reached);
    for (int32_t rank = 0; rank < scenario.ranks; ++rank) {
      std::pair block(ordinal, rank);
      if (job.droppedBlocks.contains(block) ||
          (file != job.files.end() &&
           std::ranges::count(file->second.missingRanks, rank) == 0))
        continue;
      ++reached.unpublished;
      EXPECT_TRUE(job.inTapLogs.contains(block) ||
                  job.inStagerLogs.contains(block))
          << "output " << ordinal << " of rank " << rank << " is lost to "
          << name;
    }
  }
}

Coverage explore(Scenario scenario, bool expectsNoLogs) {
  const char *wanted = std::getenv("DS_SEEDS");
  unsigned long seeds = wanted ? std::strtoul(wanted, nullptr, 10) : 200;
  Coverage reached;
  for (unsigned seed = 0; seed < seeds && !testing::Test::HasFailure();
       ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    scenario.ranks = 1 + static_cast<int>(seed / 6 % 4);
    scenario.stagers = std::array{1, 2, 1, 3, 5}[seed % 5];
    SimulatedJob job(scenario, seed);
    job.run();
    checkTapsAgreed(job, seed);
    for (int ordinal = 0; ordinal < scenario.outputs; ++ordinal)
      checkOutput(job, scenario, seed, ordinal, reached);
    if (expectsNoLogs) {
      EXPECT_TRUE(job.inStagerLogs.empty());
      EXPECT_EQ(reached.unpublished, 0);
    }
    int refused = static_cast<int>(std::ranges::count_if(
        job.pushReplies, [](auto &reply) { return !reply.failure.empty(); }));
    EXPECT_EQ(job.pushReplies.size(), job.journal.size() + refused);
    reached.refusedPushes += refused;
    reached.stagerLogged += job.blocksLoggedByStager;
  }
  return reached;
}

TEST(Protocol, EveryBlockIsPublishedOnceWithItsStepsParams) {
  Coverage reached = explore({}, true);
  EXPECT_GT(reached.inTap, 0);
  EXPECT_GT(reached.specialized, 0);
  EXPECT_GT(reached.inStager, 0);
}

TEST(Protocol, PushesTakeHoldAtOneOutputOnAllRanks) {
  Coverage reached = explore(
      {.outputs = 12, .pushes = 3, .spills = 10, .impatience = 10}, true);
  EXPECT_GT(reached.pushedFiles, 0);
  EXPECT_EQ(reached.refusedPushes, 0);
}

TEST(Protocol, AFlushNeverWaitsForAnotherRank) {
  EXPECT_GT(explore({.pushes = 1, .flushes = 50, .impatience = 30}, true)
                .stagerLogged,
            0);
}

TEST(Protocol, AStepLargerThanMemoryGoesThroughTheLog) {
  for (uint64_t memoryBytes :
       {SimulatedJob::rawBytes / 2, SimulatedJob::rawBytes * 2})
    EXPECT_GT(explore({.memoryBytes = memoryBytes,
                       .pushes = 1,
                       .spills = 20,
                       .impatience = 50},
                      true)
                  .stagerLogged,
              0);
}

TEST(Protocol, ALongBacklogIsWorkedOff) {
  for (unsigned seed = 0; seed < 4; ++seed) {
    // Impatient ranks run far ahead of a stager that logs every block.
    Scenario scenario{.stagers = 1 + seed / 2,
                      .outputs = 300,
                      .memoryBytes = 1,
                      .pushes = 1,
                      .impatience = 100};
    SimulatedJob job(scenario, seed);
    job.run();
    Coverage reached;
    for (int ordinal = 0; ordinal < scenario.outputs; ++ordinal)
      checkOutput(job, scenario, seed, ordinal, reached);
    EXPECT_EQ(reached.unpublished, 0);
  }
}

TEST(Protocol, DroppedBlocksHoldNothingUp) {
  explore({.flushes = 10, .drops = 20}, true);
}

TEST(Protocol, ACutLinkLosesNoBlockAndMixesNoVersions) {
  Coverage reached = explore(
      {.outputs = 12, .pushes = 3, .flushes = 10, .cutsALink = true}, false);
  EXPECT_GT(reached.unpublished, 0);
  EXPECT_GT(reached.refusedPushes, 0);
}

TEST(Protocol, FaultsAndFailedWritesLeaveTheBlockInALog) {
  Coverage reached = explore({.memoryBytes = SimulatedJob::rawBytes * 3,
                              .pushes = 2,
                              .spills = 10,
                              .flushes = 20,
                              .impatience = 20,
                              .failedPulls = 15,
                              .faults = 5,
                              .failedWrites = 3},
                             false);
  EXPECT_GT(reached.unpublished, 0);
}

TEST(TapProtocol, GivesUpOnASilentStagerButNotForItsOwnPause) {
  Instant now;
  TapProtocol tap(Milliseconds(1000), now);
  EXPECT_TRUE(tap.tick(now += std::chrono::hours(1)));
  tap.receive(message::Heartbeat{});
  for (int tick = 1; tick < 10; ++tick)
    EXPECT_TRUE(tap.tick(now += Milliseconds(100)));
  EXPECT_FALSE(tap.tick(now += Milliseconds(100)));
}

} // namespace
} // namespace ds::test
