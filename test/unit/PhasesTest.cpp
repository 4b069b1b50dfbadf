#include "runtime/sched/Phases.h"

#include "test/unit/Support.h"

namespace ds::test {
namespace {

using namespace std::chrono_literals;

/// A rank and its stager, whose clock is a day ahead, in ticks of 0.1 ms.
class PhasesTest : public testing::Test {
protected:
  void phase(Clock::duration compute, Clock::duration gap) {
    tracker.beginCompute(now);
    pass(compute, computeTicks, usedTicks);
    if (tracker.endCompute(now))
      check();
    pass(gap, gapTicks, disturbedTicks);
  }

  void startCounting() {
    checks = messages = computeTicks = usedTicks = gapTicks = disturbedTicks =
        0;
  }

  PhaseTracker tracker;
  int checks = 0, messages = 0, computeTicks = 0, usedTicks = 0, gapTicks = 0,
      disturbedTicks = 0;

private:
  void check() {
    ++checks;
    if (std::optional<PhaseProfile> profile = tracker.correction(now)) {
      stagers.emplace(*decode<PhaseProfile>(encode(*profile), ""), now + 24h);
      ++messages;
    }
  }

  void pass(Clock::duration time, int &ticks, int &pullingTicks) {
    for (Instant end = now + time; now < end; now += 100us, ++ticks) {
      if (now >= checkAt) {
        check();
        checkAt = std::min(tracker.nextCheck(now), now + 1s);
      }
      auto window = stagers ? stagers->windowAt(now + 24h) : std::nullopt;
      pullingTicks += window && window->begin <= now + 24h;
    }
  }

  Instant now{1s}, checkAt;
  std::optional<Forecast> stagers;
};

TEST_F(PhasesTest, ASteadyRankSaysNothingMore) {
  for (int i = 0; i < 100; ++i) {
    if (i == 4)
      startCounting();
    phase(50ms, 20ms);
  }
  EXPECT_EQ(messages, 0);
  EXPECT_EQ(disturbedTicks, 0);
  EXPECT_GT(usedTicks, computeTicks * 3 / 4);
}

TEST_F(PhasesTest, SmallChangesAreSentOnlyOnceTheyAddUp) {
  std::mt19937 random = repeatableRandom();
  for (int i = 0; i < 400; ++i) {
    if (i == 4)
      startCounting();
    phase(49ms + 100us * (random() % 21), 19ms + 100us * (random() % 21));
  }
  EXPECT_LT(messages, 400 / 3);
  EXPECT_EQ(disturbedTicks, 0);
  EXPECT_GT(usedTicks, computeTicks * 7 / 10);
}

TEST_F(PhasesTest, ACycleOfUnlikePhasesIsFoundWithOrWithoutIterations) {
  for (bool marksIterations : {false, true}) {
    tracker = {};
    for (int i = 0; i < 30; ++i) {
      if (i == 6)
        startCounting();
      if (marksIterations)
        tracker.beginIteration();
      phase(80ms, 3ms);
      phase(200us, 5ms);
      phase(10ms, 30ms);
      phase(30ms, 1ms);
    }
    EXPECT_EQ(messages, 0);
    EXPECT_EQ(disturbedTicks, 0);
    EXPECT_GT(usedTicks, computeTicks * 7 / 10);
  }
}

TEST_F(PhasesTest, ARankWithNoRhythmIsHardlyDisturbed) {
  std::mt19937 random = repeatableRandom();
  for (int i = 0; i < 400; ++i) {
    if (i == 4)
      startCounting();
    phase(1ms * (5 + random() % 100), 1ms * (1 + random() % 100));
  }
  EXPECT_LT(disturbedTicks, gapTicks / 100);
  EXPECT_GT(usedTicks, computeTicks * 3 / 4);
}

TEST_F(PhasesTest, AfterAnEarlyEndEachPhaseIsToldUntilTheBeatIsBack) {
  for (int i = 0; i < 5; ++i)
    phase(50ms, 20ms);
  phase(25ms, 20ms);
  startCounting();
  for (int i = 0; i < 5; ++i)
    phase(50ms, 20ms);
  EXPECT_EQ(messages, 2 * 5);
  EXPECT_EQ(disturbedTicks, 0);
  for (int i = 0; i < 10; ++i) {
    if (i == 5)
      startCounting();
    phase(50ms, 20ms);
  }
  EXPECT_EQ(messages, 0);
}

TEST_F(PhasesTest, APhaseThatOutlastsItsForecastIsStillUsed) {
  for (int i = 0; i < 5; ++i)
    phase(50ms, 20ms);
  startCounting();
  phase(1s, 20ms);
  EXPECT_GT(usedTicks, computeTicks * 9 / 10);
  EXPECT_EQ(disturbedTicks, 0);
}

TEST_F(PhasesTest, LongPhasesAreNotWatchedEveryMillisecond) {
  for (int i = 0; i < 12; ++i) {
    if (i == 2)
      startCounting();
    phase(i % 5 ? 3s : 2s, 1s);
  }
  EXPECT_LT(checks, 10 * 150);
}

} // namespace
} // namespace ds::test
