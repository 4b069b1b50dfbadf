// The protocol's promises, under seeded schedules. $DS_SEEDS sets how many.

#include "test/unit/SimulatedJob.h"

#include <algorithm>
#include <cstring>
#include <gtest/gtest.h>
#include <numeric>

namespace ds::test {
namespace {

/// What the schedules reached, so that a test cannot pass by reaching nothing.
struct Reached {
  int inTap = 0, specialized = 0, inStager = 0, stagerLogged = 0;
  int pushedFiles = 0, refusedPushes = 0, unpublished = 0;
  int woken = 0, split = 0, lostHistory = 0;
  int tornWrites = 0, returns = 0, fromOldLogs = 0, partialFiles = 0,
      tooLate = 0, absentBlocks = 0;
};

/// What the journal says of one service and one output.
struct Due {
  Service service;
  uint64_t firstOrdinal = 0;
  Selection selection;
  bool isWoken = false;

  bool runs(uint64_t ordinal) const {
    return ordinal % selection.every == 0 && ordinal < selection.pausedFrom;
  }
  bool isOwed(uint64_t ordinal) const {
    return runs(ordinal) ||
           (ordinal % selection.every == 0 && selection.history > 0 && isWoken);
  }
};

std::map<std::string, Due> dueAt(const SimulatedJob &job, uint64_t ordinal) {
  std::map<std::string, Due> due;
  for (const Service &service : job.configured.services)
    due[service.key.name] = {service, 0, service.selection};
  for (const note::Switched &switched : job.journal)
    for (const note::Change &change : switched.changes) {
      const std::string &name = change.planned.key.name;
      if (switched.firstOrdinal > ordinal) {
        if (due.contains(name))
          due[name].isWoken |= change.wokenFrom.value_or(UINT64_MAX) <= ordinal;
        continue;
      }
      if (change.added)
        due[name] = {*change.added, switched.firstOrdinal};
      due[name].selection = change.planned.selection;
      if (change.removed)
        due.erase(name);
    }
  return due;
}

int64_t valueOf(const ParamSet &params) {
  int64_t value = 0;
  std::memcpy(&value, params[0].value.data(), sizeof(value));
  return value;
}

/// What `lag` promises, worked out with no protocol at all.
ParamSet laggedParams(const SimulatedJob &job, const Due &due,
                      uint64_t ordinal) {
  const ServiceKey &key = due.service.key;
  int64_t value = valueOf(due.service.params);
  for (uint64_t each = due.firstOrdinal; each <= ordinal; ++each) {
    for (const note::Switched &switched : job.journal)
      for (const note::Change &change : switched.changes)
        if (switched.firstOrdinal == each && change.planned.key == key &&
            !change.assigned.empty())
          value = valueOf(change.assigned);
    if (each + due.service.lag <= ordinal &&
        dueAt(job, each).at(key.name).runs(each))
      value = nextParam(value, SimulatedJob::stepOf(each));
  }
  return paramsOf(value);
}

void checkFile(const SimulatedJob &job, const ServiceStep &file, const Due &due,
               uint64_t ordinal, Reached &reached) {
  EXPECT_EQ(file.service->key, due.service.key);
  if (file.service->lag > 0 || file.service->hasLagZero) {
    EXPECT_EQ(file.params, laggedParams(job, due, ordinal));
  }
  EXPECT_FALSE(due.runs(ordinal) && !file.blocks.empty() &&
               areProvisional(file.params));
  reached.pushedFiles += due.firstOrdinal > 0;
  reached.woken += !due.runs(ordinal);
  EXPECT_EQ(job.notedAsOwed.contains({due.service.key, file.step}),
            !due.runs(ordinal));
  for (const BlockRef &block : file.blocks) {
    const Part &part = *block->outputOf(*file.service);
    EXPECT_EQ(part.params, file.params);
    EXPECT_TRUE(due.selection.ranks.contains(block->rank));
    reached.inTap += !part.isRaw() && part.maker == Maker::Tap;
    reached.specialized += part.maker == Maker::TapSpecialized;
    reached.inStager += part.maker == Maker::Elsewhere;
  }
}

/// One step, one version: this holds also for blocks that only a log has.
void checkTapsAgreed(const SimulatedJob &job, Reached &reached) {
  std::map<std::pair<std::string, uint64_t>, ParamSet> used;
  for (const auto &[key, file] : job.files) {
    EXPECT_TRUE(dueAt(job, key.second).at(key.first).isOwed(key.second));
    used[key] = file.params;
  }
  for (const auto &[ordinal, part] : job.filteredInTaps) {
    reached.split += part.headOperators > 0;
    EXPECT_EQ(part.service,
              dueAt(job, ordinal).at(part.service.name).service.key);
    EXPECT_EQ(used.try_emplace({part.service.name, ordinal}, part.params)
                  .first->second,
              part.params);
  }
}

void checkOutput(const SimulatedJob &job, const Scenario &scenario,
                 uint64_t ordinal, Reached &reached) {
  for (const auto &[name, due] : dueAt(job, ordinal)) {
    auto file = job.files.find({name, ordinal});
    if (file != job.files.end())
      checkFile(job, file->second, due, ordinal, reached);
    // Recovery can make such a file whole only from every rank's block.
    bool isPartial = job.overdueSteps.contains(SimulatedJob::stepOf(ordinal)) &&
                     file != job.files.end() &&
                     !file->second.missingRanks.empty();
    reached.partialFiles += isPartial;
    for (int32_t rank = 0; rank < scenario.ranks; ++rank) {
      std::pair block(ordinal, rank);
      if (!due.isOwed(ordinal) || !due.selection.ranks.contains(rank) ||
          job.droppedBlocks.contains(block) || job.deadRanks.contains(rank))
        continue;
      bool isInFile =
          file != job.files.end() &&
          std::ranges::count(file->second.blocks, rank, &Block::rank) == 1;
      if (isInFile && !isPartial)
        continue;
      (due.runs(ordinal) ? reached.unpublished : reached.lostHistory) +=
          !isInFile;
      // History is in no log, and goes with its stager.
      EXPECT_TRUE(job.inTapLogs.contains(block) ||
                  job.inStagerLogs.contains(block) || !due.runs(ordinal))
          << "output " << ordinal << " of rank " << rank << " is lost to "
          << name << (isInFile ? "" : ", and is in no file");
    }
  }
}

/// In these, a rank flushes while a switch waits for another that is cut off.
constexpr std::array rareSeeds{2399U, 2414U};

std::vector<unsigned> allSeeds() {
  const char *wanted = std::getenv("DS_SEEDS");
  std::vector<unsigned> seeds(wanted ? std::strtoul(wanted, nullptr, 10) : 200);
  std::iota(seeds.begin(), seeds.end(), 0);
  seeds.insert(seeds.end(), rareSeeds.begin(), rareSeeds.end());
  return seeds;
}

Reached explore(Scenario scenario, bool expectsNoLogs) {
  Reached reached;
  for (unsigned seed : allSeeds()) {
    if (testing::Test::HasFailure())
      break;
    SCOPED_TRACE("seed " + std::to_string(seed));
    scenario.ranks = 1 + static_cast<int>(seed / 6 % 4);
    scenario.stagers = std::array{1, 2, 1, 3, 5}[seed % 5];
    SimulatedJob job(scenario, seed);
    job.run();
    int unpublishedBefore = reached.unpublished;
    checkTapsAgreed(job, reached);
    for (int ordinal = 0; ordinal < scenario.outputs; ++ordinal)
      checkOutput(job, scenario, ordinal, reached);
    if (expectsNoLogs) {
      EXPECT_TRUE(job.inStagerLogs.empty());
      EXPECT_EQ(reached.unpublished + reached.lostHistory, 0);
    }
    if (scenario.ranksReturn && scenario.failedWrites == 0 &&
        job.overdueSteps.empty()) {
      EXPECT_EQ(reached.unpublished, unpublishedBefore);
    }
    int refused = static_cast<int>(std::ranges::count_if(
        job.verdicts, [](auto &verdict) { return !verdict.failure.empty(); }));
    size_t changes = 0;
    for (const note::Switched &switched : job.journal)
      changes += switched.changes.size();
    EXPECT_EQ(job.verdicts.size(), job.commandsSent);
    EXPECT_EQ(job.verdicts.size(), changes + refused);
    reached.refusedPushes += refused;
    reached.stagerLogged += job.blocksLoggedByStager;
    reached.tornWrites += job.tornWrites;
    reached.returns += job.returns;
    reached.fromOldLogs += job.pulledFromOldLogs;
    reached.tooLate += job.blocksTooLate;
    reached.absentBlocks += int(job.droppedBlocks.size());
  }
  return reached;
}

TEST(Protocol, EveryBlockIsPublishedOnceWithItsStepsParams) {
  Reached reached = explore({}, true);
  EXPECT_GT(reached.inTap, 0);
  EXPECT_GT(reached.specialized, 0);
  EXPECT_GT(reached.inStager, 0);
}

TEST(Protocol, PushesTakeHoldAtOneOutputOnAllRanks) {
  Reached reached = explore(
      {.outputs = 12, .pushes = 3, .spills = 10, .impatience = 10}, true);
  EXPECT_GT(reached.pushedFiles, 0);
  EXPECT_EQ(reached.refusedPushes, 0);
}

TEST(Protocol, EveryKindOfChangeTakesHoldAtOneOutput) {
  for (uint64_t memoryBytes : {uint64_t{1} << 20, SimulatedJob::rawBytes * 3}) {
    Reached reached = explore({.outputs = 24,
                               .memoryBytes = memoryBytes,
                               .pushes = 2,
                               .reconfigurations = 20,
                               .spills = 10,
                               .flushes = 20,
                               .impatience = 10},
                              true);
    EXPECT_GT(reached.woken, 0);
    EXPECT_GT(reached.split, 0);
  }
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

TEST(TapProtocol, IgnoresAGrantThatLacksTheParamsOfItsOperators) {
  TapProtocol tap(0, SimulatedJob::timeout, Instant());
  ServiceKey key{"split", 1};
  Plan plan;
  plan.services.push_back({.key = key,
                           .params = paramsOf(1),
                           .grantedFrom = 0,
                           .headOperators = 1,
                           .headParams = 1});
  tap.open("s");
  tap.receive(message::Opened{.stream = "s", .plans = {plan}});
  for (uint64_t step = 0; step < steeringSlack; ++step) {
    tap.foresee("s", {}, int64_t(step));
    tap.claim("s");
  }
  auto paramsAfter = [&](ParamSet granted) {
    tap.receive(message::Grant{"s", key, 0, std::move(granted)});
    return tap.settledPlan("s").value_or(Plan()).services.at(0).paramsInTap();
  };
  EXPECT_EQ(paramsAfter({}), paramsOf(1));
  EXPECT_EQ(paramsAfter(paramsOf(2)), paramsOf(2));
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
    Reached reached;
    for (int ordinal = 0; ordinal < scenario.outputs; ++ordinal)
      checkOutput(job, scenario, ordinal, reached);
    EXPECT_EQ(reached.unpublished, 0);
  }
}

TEST(Protocol, DroppedBlocksHoldNothingUp) {
  explore({.flushes = 10, .drops = 20}, true);
}

TEST(Protocol, ASkippedStepCostsOnlyThatBlock) {
  for (bool checkpoints : {false, true}) {
    Reached reached = explore({.outputs = 16,
                               .pushes = checkpoints ? 0 : 1,
                               .spills = 10,
                               .flushes = 10,
                               .impatience = 20,
                               .skips = 3,
                               .checkpoints = checkpoints},
                              true);
    EXPECT_GT(reached.absentBlocks, 0);
  }
}

TEST(Protocol, ACheckpointIsNotLoggedAheadOfEarlierBlocks) {
  for (uint64_t blocks : {2, 1000}) {
    Reached reached = explore({.outputs = 16,
                               .memoryBytes = blocks * SimulatedJob::rawBytes,
                               .flushes = 20,
                               .impatience = 30,
                               .checkpoints = true,
                               .checksLogOrder = true},
                              true);
    EXPECT_GT(reached.stagerLogged, 0);
  }
}

/// Each launch is killed, and the next goes on from the newest checkpoint with
/// other numbers of ranks and stagers. Only the first gets commands, so its
/// journal says what a job that never stopped would have stored.
TEST(Protocol, LaunchesLeaveTheFilesOfOneThatNeverStopped) {
  int restarts = 0, replays = 0;
  Reached reached;
  for (unsigned seed : allSeeds()) {
    if (testing::Test::HasFailure())
      break;
    SCOPED_TRACE("seed " + std::to_string(seed));
    Scenario scenario{.outputs = 20,
                      .pushes = 2,
                      .reconfigurations = 8,
                      .spills = 10,
                      .flushes = 10,
                      .impatience = 10,
                      .checkpoints = true};
    std::deque<SimulatedJob> launches;
    std::map<std::pair<std::string, uint64_t>, ServiceStep> files;
    while (scenario.firstOutput < uint64_t(scenario.outputs)) {
      scenario.ranks = 1 + int((seed / 6 + launches.size()) % 4);
      scenario.stagers =
          std::array{1, 2, 1, 3, 5}[(seed + launches.size()) % 5];
      scenario.isKilled = launches.size() < 3;
      scenario.restarts = int(launches.size() % 2);
      scenario.ranksReturn = scenario.restarts > 0;
      SimulatedJob &job = launches.emplace_back(scenario, seed);
      job.run();
      for (const auto &[key, file] : job.files) {
        files[key] = file;
        if (key.first == "checkpoint")
          scenario.firstOutput = key.second + 1;
      }
      for (const note::Switched &done : job.journal)
        replays += done.isReplay && done.firstOrdinal > 0;
      if (!job.wasKilled)
        break;
      ++restarts;
      scenario.pushes = scenario.reconfigurations = 0;
      scenario.earlierRuns.push_back(job.history());
    }
    const SimulatedJob &first = launches.front();
    for (uint64_t output = 0; output < uint64_t(scenario.outputs); ++output)
      for (const auto &[name, due] : dueAt(first, output)) {
        SCOPED_TRACE(name + ", output " + std::to_string(output));
        auto file = files.find({name, output});
        // History goes with its stager.
        EXPECT_TRUE(file == files.end() ? !due.runs(output)
                                        : due.isOwed(output));
        if (file == files.end() || !due.runs(output))
          continue;
        EXPECT_TRUE(file->second.missingRanks.empty());
        checkFile(first, file->second, due, output, reached);
      }
  }
  EXPECT_GT(restarts, 0);
  EXPECT_GT(replays, 0);
  EXPECT_GT(reached.pushedFiles, 0);
}

TEST(Protocol, ACutLinkLosesNoBlockAndMixesNoVersions) {
  Reached reached = explore({.outputs = 12,
                             .pushes = 3,
                             .reconfigurations = 6,
                             .flushes = 10,
                             .cuts = 1},
                            false);
  EXPECT_GT(reached.unpublished, 0);
  EXPECT_GT(reached.refusedPushes, 0);
}

TEST(Protocol, ARankThatIsCutOffComesBackAndCatchesUp) {
  Reached reached = explore({.outputs = 16,
                             .pushes = 2,
                             .reconfigurations = 6,
                             .spills = 10,
                             .flushes = 10,
                             .impatience = 10,
                             .failedPulls = 30,
                             .cuts = 3,
                             .ranksReturn = true},
                            false);
  EXPECT_GT(reached.returns, 0);
  EXPECT_GT(reached.pushedFiles, 0);
}

TEST(Protocol, NewStagersFinishWhatKilledOnesLeft) {
  for (uint64_t memoryBytes : {uint64_t{1} << 20, SimulatedJob::rawBytes * 2}) {
    Reached reached = explore({.outputs = 20,
                               .memoryBytes = memoryBytes,
                               .pushes = 3,
                               .reconfigurations = 12,
                               .spills = 10,
                               .flushes = 20,
                               .impatience = 20,
                               .cuts = 1,
                               .restarts = 4,
                               .ranksReturn = true},
                              false);
    EXPECT_GT(reached.tornWrites, 0);
    EXPECT_GT(reached.fromOldLogs, 0);
    EXPECT_GT(reached.pushedFiles, 0);
    EXPECT_GT(reached.woken, 0);
  }
}

TEST(Protocol, StepsGoOnWithoutADeadRank) {
  Reached reached =
      explore({.outputs = 12, .pushes = 1, .flushes = 20, .deaths = 1}, false);
  EXPECT_GT(reached.partialFiles, 0);
  EXPECT_EQ(reached.unpublished, 0);
}

TEST(Protocol, AStepThatWentOnWithoutASlowRankCanBeMadeWhole) {
  Reached reached = explore({.outputs = 16,
                             .pushes = 2,
                             .spills = 10,
                             .flushes = 10,
                             .impatience = 50,
                             .cuts = 2,
                             .restarts = 2,
                             .ranksReturn = true,
                             .rankTimeout = Milliseconds(25)},
                            false);
  EXPECT_GT(reached.partialFiles, 0);
  EXPECT_GT(reached.tooLate, 0);
}

TEST(Protocol, FaultsAndFailedWritesLeaveTheBlockInALog) {
  Reached reached = explore({.memoryBytes = SimulatedJob::rawBytes * 3,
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
  TapProtocol tap(0, Milliseconds(1000), now);
  EXPECT_TRUE(tap.tick(now += std::chrono::hours(1)));
  tap.receive(message::Heartbeat{});
  for (int tick = 1; tick < 10; ++tick)
    EXPECT_TRUE(tap.tick(now += Milliseconds(100)));
  EXPECT_FALSE(tap.tick(now += Milliseconds(100)));
}

} // namespace
} // namespace ds::test
