#include "runtime/sched/Balancer.h"

#include <algorithm>
#include <gmock/gmock.h>
#include <numeric>
#include <random>

namespace ds {
namespace {

using Stages = std::vector<StageLoad>;
using Workers = std::vector<uint32_t>;
using testing::ElementsAre;
using testing::IsEmpty;

/// It gets a step each second, so `workSeconds` is also its demand.
StageLoad calm(const std::string &name, uint32_t workers, double workSeconds) {
  return {.name = name,
          .workers = workers,
          .stepsPerSecond = 1,
          .workSeconds = workSeconds};
}

/// Very late, with a queue that grows. It wants 5 workers, and 4 would keep up.
StageLoad swamped(const std::string &name, int32_t priority = 0) {
  StageLoad stage = calm(name, 2, 3.5);
  stage.priority = priority;
  stage.goalSeconds = 5;
  stage.queued = 4;
  return stage;
}

StageLoad dispensable(StageLoad stage, int32_t priority = 0) {
  stage.isEssential = false;
  stage.priority = priority;
  return stage;
}

uint32_t inUse(const Stages &stages) {
  return std::transform_reduce(stages.begin(), stages.end(), 0U, std::plus(),
                               std::mem_fn(&StageLoad::workers));
}

std::optional<Trade> choose(const Stages &stages, uint32_t spares = 0,
                            bool mayTakeOffline = true) {
  return chooseTrade(stages, inUse(stages) + spares, mayTakeOffline);
}

/// Empty if there is no trade.
Workers after(const Stages &stages, uint32_t spares = 0) {
  return choose(stages, spares).value_or(Trade()).workers;
}

TEST(Balancer, ExpectsTheLongerOfTheWaitSoFarAndTheWaitToCome) {
  StageLoad stage = swamped("a");
  EXPECT_DOUBLE_EQ(stage.expectedLatency(), 3.5 + 7);
  stage.longestWaitSeconds = 20;
  EXPECT_DOUBLE_EQ(stage.expectedLatency(), 3.5 + 20);
  stage.isMpi = true;
  EXPECT_DOUBLE_EQ(stage.expectedLatency(), 1.75 + 20);
  stage.workers = 0;
  EXPECT_EQ(stage.expectedLatency(), 0);
}

TEST(Balancer, LeavesAlonePipelinesThatKeepUp) {
  EXPECT_THAT(after({}, 4), IsEmpty());
  EXPECT_THAT(after({calm("a", 8, 0.1), calm("b", 1, 0.95)}, 4), IsEmpty());
}

TEST(Balancer, WithoutAGoalWaitsForABacklog) {
  StageLoad stage = calm("a", 2, 3);
  stage.queued = 1;
  EXPECT_THAT(after({stage}, 9), IsEmpty());
  stage.queued = 2;
  EXPECT_THAT(after({stage}, 9), ElementsAre(4));
}

TEST(Balancer, GivesMoreForALongerBacklog) {
  StageLoad stage = swamped("a");
  EXPECT_THAT(after({stage}, 99), ElementsAre(5));
  stage.queued = 40;
  EXPECT_THAT(after({stage}, 99), ElementsAre(11));
}

TEST(Balancer, SpeedsUpOneSlowStepOnlyIfWorkersShareIt) {
  StageLoad stage = calm("a", 2, 8);
  stage.stepsPerSecond = 0.01;
  stage.goalSeconds = 2;
  EXPECT_THAT(after({stage}, 9), IsEmpty());
  stage.isMpi = true;
  EXPECT_THAT(after({stage}, 9), ElementsAre(5));
}

TEST(Balancer, UsesSparesBeforeANeighbour) {
  Stages stages = {calm("a", 6, 0.5), swamped("b")};
  EXPECT_THAT(after(stages, 7), ElementsAre(6, 5));
  EXPECT_THAT(after(stages, 0), ElementsAre(3, 5));
  Trade trade = choose(stages, 1).value_or(Trade());
  EXPECT_THAT(trade.workers, ElementsAre(4, 5));
  EXPECT_THAT(trade.why,
              testing::AllOf(testing::StartsWith("'b' has 4 steps waiting"),
                             testing::EndsWith("it gets 1 spare worker and 2 "
                                               "workers from 'a'")));
}

TEST(Balancer, LeavesADonorWhatItNeeds) {
  EXPECT_THAT(after({calm("a", 4, 1.9), swamped("b")}), ElementsAre(3, 3));
  StageLoad donor = calm("a", 4, 0.1);
  donor.fewestWorkers = 2;
  EXPECT_THAT(after({donor, swamped("b")}), ElementsAre(2, 4));
  donor.isMpi = true;
  donor.goalSeconds = 0.04;
  EXPECT_THAT(after({donor, swamped("b")}), ElementsAre(3, 3));
}

TEST(Balancer, TakesFromTheLowestPriorityAndThenTheLeastBusy) {
  Stages stages = {calm("a", 5, 0.8), calm("b", 5, 0.1), swamped("c")};
  EXPECT_THAT(after(stages), ElementsAre(5, 2, 5));
  stages[1].priority = 1;
  EXPECT_THAT(after(stages), ElementsAre(2, 5, 5));
}

TEST(Balancer, HelpsTheHighestPriorityThatItCan) {
  Stages stages = {swamped("a", 1), swamped("b", 0)};
  EXPECT_THAT(after(stages, 2), ElementsAre(4, 2));
  stages[0].mostWorkers = 3;
  EXPECT_THAT(after(stages, 2), ElementsAre(3, 2));
  stages[0].mostWorkers = 2;
  EXPECT_THAT(after(stages, 2), ElementsAre(2, 4));
}

TEST(Balancer, LeavesPinnedStagesAlone) {
  Stages stages = {dispensable(calm("a", 6, 0.5)), swamped("b")};
  stages[0].isPinned = true;
  EXPECT_THAT(after(stages), IsEmpty());
  stages[1].isPinned = true;
  EXPECT_THAT(after(stages, 9), IsEmpty());
}

TEST(Balancer, TakesAHopelessStageOfflineWithItsDependants) {
  Stages stages = {calm("a", 1, 0.5), dispensable(swamped("b")),
                   dispensable(calm("c", 1, 0.5))};
  stages[0].dependants = {1, 2};
  stages[1].dependants = {2};
  Trade trade = choose(stages).value_or(Trade());
  EXPECT_THAT(trade.workers, ElementsAre(1, 0, 0));
  EXPECT_THAT(trade.why, testing::EndsWith("'b', 'c' go offline"));

  EXPECT_THAT(after(stages, 1), ElementsAre(1, 3, 1));
  EXPECT_FALSE(choose(stages, 0, /*mayTakeOffline=*/false));
  stages[2].isEssential = true;
  EXPECT_THAT(after(stages), IsEmpty());
}

TEST(Balancer, TakesNothingOfflineUnlessAStageIsVeryLateAndLosingGround) {
  StageLoad stage = dispensable(swamped("a")), gaining = stage;
  EXPECT_THAT(after({stage}), ElementsAre(0));
  for (double goalSeconds : {0, 6, 60}) {
    stage.goalSeconds = goalSeconds;
    EXPECT_THAT(after({stage}), IsEmpty()) << goalSeconds;
  }
  gaining.stepsPerSecond = 0.5;
  EXPECT_THAT(after({gaining}), IsEmpty());
}

TEST(Balancer, GivesUpTheLeastForAnEssentialStage) {
  Stages stages = {swamped("a"), dispensable(calm("b", 1, 0.5), 5),
                   dispensable(calm("c", 1, 0.5), 5),
                   dispensable(calm("d", 1, 0.5), 6)};
  stages[1].dependants = {2};
  EXPECT_THAT(after(stages), ElementsAre(2, 1, 0, 1));
  stages[3].priority = 4;
  EXPECT_THAT(after(stages), ElementsAre(2, 1, 1, 0));
  stages[0].mostWorkers = 2;
  EXPECT_THAT(after(stages), IsEmpty());
}

TEST(Balancer, GivesUpALesserStageForADispensableOneOnlyIfThatSavesIt) {
  StageLoad behind = dispensable(swamped("a"), 1);
  EXPECT_THAT(after({behind, dispensable(calm("b", 2, 1.5), 0)}),
              ElementsAre(2, 0));
  EXPECT_THAT(after({behind, dispensable(calm("b", 1, 0.5), 0)}),
              ElementsAre(0, 1));
  EXPECT_THAT(after({behind, dispensable(calm("b", 2, 1.5), 1)}),
              ElementsAre(0, 2));
}

class Pipelines {
public:
  explicit Pipelines(uint32_t seed) : random(seed) {}

  uint32_t upTo(uint32_t most) { return random() % (most + 1); }

  /// As in a run, what depends on an offline stage is offline.
  Stages make() {
    Stages stages(1 + upTo(5));
    for (size_t i = 0; i < stages.size(); ++i) {
      stages[i] = makeStage(std::to_string(i));
      size_t input = upTo(i);
      for (size_t up = 0; input < i && up < i; ++up)
        if (up == input || std::ranges::count(stages[up].dependants, input))
          stages[up].dependants.push_back(i);
      if (upTo(9) == 0 || stages[input].workers == 0)
        stages[i].workers = 0;
    }
    return stages;
  }

private:
  StageLoad makeStage(const std::string &name) {
    uint32_t fewest = 1 + upTo(1), workers = fewest + upTo(4);
    return {.name = name,
            .workers = workers,
            .fewestWorkers = fewest,
            .mostWorkers = upTo(1) ? workers + upTo(3) : UINT32_MAX,
            .priority = int32_t(upTo(2)) - 1,
            .goalSeconds = 2.0 * upTo(4),
            .isEssential = upTo(2) == 0,
            .isMpi = upTo(2) == 0,
            .isPinned = upTo(7) == 0,
            .stepsPerSecond = upTo(20) / 10.0,
            .workSeconds = upTo(30) == 0 ? 1e12 : upTo(60) / 10.0,
            .queued = upTo(1) ? upTo(12) : 0,
            .longestWaitSeconds = double(upTo(5))};
  }

  std::mt19937 random;
};

void expectAllowed(const StageLoad &stage, uint32_t workers,
                   const Trade &trade) {
  EXPECT_FALSE(stage.isPinned);
  EXPECT_GT(stage.workers, 0U);
  if (workers == 0) {
    EXPECT_FALSE(stage.isEssential);
    for (size_t dependant : stage.dependants)
      EXPECT_EQ(trade.workers[dependant], 0U);
    return;
  }
  EXPECT_GE(workers, stage.fewestWorkers);
  EXPECT_LE(workers, stage.mostWorkers);
  EXPECT_TRUE(workers > stage.workers || workers >= stage.demand());
}

/// Returns whether it took a stage offline.
bool makeChecked(const Trade &trade, Stages &stages, uint32_t pool) {
  uint32_t before = inUse(stages), gainers = 0, lost = 0;
  for (size_t i = 0; i < stages.size(); ++i) {
    uint32_t workers = trade.workers.at(i);
    if (workers == stages[i].workers)
      continue;
    expectAllowed(stages[i], workers, trade);
    gainers += workers > stages[i].workers;
    lost += workers == 0 ? stages[i].workers : 0;
    stages[i].workers = workers;
  }
  EXPECT_EQ(gainers, lost ? 0U : 1U);
  EXPECT_GE(inUse(stages), before - lost);
  EXPECT_LE(inUse(stages), pool);
  return lost > 0;
}

TEST(Balancer, ConservesWorkersKeepsLimitsAndComesToRest) {
  size_t moves = 0, losses = 0;
  for (uint32_t seed = 0; seed < 20000 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Pipelines random(seed);
    Stages stages = random.make();
    uint32_t pool = inUse(stages) + random.upTo(1) * random.upTo(6);
    bool mayTakeOffline = random.upTo(3) > 0;
    for (size_t trades = 0;
         auto trade = chooseTrade(stages, pool, mayTakeOffline); ++trades) {
      ASSERT_LT(trades, 4 * stages.size()) << trade->why;
      bool isLastResort = !chooseTrade(stages, pool, /*mayTakeOffline=*/false);
      bool isLoss = makeChecked(*trade, stages, pool);
      EXPECT_EQ(isLoss, isLastResort) << trade->why;
      ++(isLoss ? losses : moves);
    }
  }
  EXPECT_GT(moves, 1000U);
  EXPECT_GT(losses, 1000U);
}

} // namespace
} // namespace ds
