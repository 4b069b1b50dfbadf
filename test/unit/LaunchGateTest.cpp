#include "runtime/stager/protocol/LaunchGate.h"

#include <algorithm>
#include <gtest/gtest.h>
#include <numeric>
#include <random>

namespace ds::test {
namespace {

/// One start of a program, whose ranks share a parent.
struct Start {
  int32_t ranks = 2;
  uint64_t number = 1;
  int64_t bornMs = int64_t(number) * 1000;

  note::TapReport tap(int32_t rank) const {
    return {.rank = rank,
            .writer = number * 100 + rank,
            .ranks = ranks,
            .origin = {"host:" + std::to_string(number), bornMs, bornMs + 1}};
  }
  void finalize(LaunchGate &gate, int32_t rank, uint64_t blocks = 5) const {
    note::TapReport report = tap(rank);
    report.finalized = true;
    report.blocks = blocks;
    gate.leave(report, bornMs + 500);
  }
  void die(LaunchGate &gate, int32_t rank) const {
    gate.leave(tap(rank), bornMs + 500);
  }
  bool enter(LaunchGate &gate) const {
    bool all = true;
    for (int32_t rank = 0; rank < ranks; ++rank)
      all &= gate.admit(tap(rank));
    return all;
  }
};

TEST(LaunchGate, NoRankOfALaterLaunchJoinsOneThatDied) {
  for (unsigned seed = 0; seed < 2000; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    std::mt19937 random(seed);
    auto inAnyOrder = [&](const Start &start) {
      std::vector<int32_t> ranks(start.ranks);
      std::iota(ranks.begin(), ranks.end(), 0);
      std::ranges::shuffle(ranks, random);
      return ranks;
    };
    LaunchGate gate(/*mayGoBack=*/random() % 2);
    Start first{int32_t(1 + random() % 4)}, next{int32_t(1 + random() % 4), 2};
    std::vector<int32_t> started = inAnyOrder(first);
    started.resize(1 + random() % started.size());
    for (int32_t rank : started)
      ASSERT_TRUE(gate.admit(first.tap(rank)));
    for (int32_t rank : started)
      rank == started[0] || random() % 2 ? first.die(gate, rank)
                                         : first.finalize(gate, rank);
    ASSERT_FALSE(gate.isOver());
    for (int32_t rank : inAnyOrder(next)) {
      ASSERT_FALSE(gate.admit(next.tap(rank)));
      ASSERT_TRUE(gate.isOver());
    }
  }
}

TEST(LaunchGate, OneParentMayStartSeveralLaunches) {
  LaunchGate gate(true);
  Start first;
  EXPECT_TRUE(gate.admit(first.tap(0)));
  first.die(gate, 0);
  EXPECT_FALSE(gate.admit(Start{.bornMs = first.bornMs + 600}.tap(1)));
}

TEST(LaunchGate, ALauncherThatNamesItsJobIsBelieved) {
  LaunchGate gate(false);
  note::TapReport first = Start().tap(0), next = Start{.number = 2}.tap(1);
  first.origin.parent = "launcher 1";
  next.origin.parent = "launcher 2";
  EXPECT_TRUE(gate.admit(first));
  Start().finalize(gate, 0);
  EXPECT_FALSE(gate.admit(next));
}

TEST(LaunchGate, ARankMayBeLateOrComeBack) {
  LaunchGate gate(true);
  Start start{3};
  EXPECT_TRUE(gate.admit(start.tap(0)) && gate.admit(start.tap(1)));
  start.die(gate, 0);
  start.die(gate, 1);
  EXPECT_TRUE(gate.admit(start.tap(2)) && gate.admit(start.tap(0)));
  EXPECT_FALSE(gate.isOver());
}

TEST(LaunchGate, AProgramThatEndedWellSharesItsRunUnlessTheNextMayGoBack) {
  for (auto [mayGoBack, blocks, shares] :
       {std::tuple(false, 5, true), {true, 5, false}, {false, 4, false}}) {
    LaunchGate gate(mayGoBack);
    Start first, next{.number = 2};
    EXPECT_TRUE(first.enter(gate));
    first.finalize(gate, 0);
    first.finalize(gate, 1, blocks);
    EXPECT_EQ(gate.admit(next.tap(1)), shares);
    EXPECT_EQ(gate.admit(next.tap(0)), shares);
  }
}

TEST(LaunchGate, ProgramsMayRunSideBySide) {
  LaunchGate gate(true);
  for (Start start : {Start{2, 1}, Start{2, 2}, Start{3, 3}})
    EXPECT_TRUE(start.enter(gate));
  // But one that ends and comes again may go back, which takes a new run.
  Start{2, 2}.finalize(gate, 0);
  EXPECT_FALSE(gate.admit(Start{2, 4}.tap(0)));
}

TEST(LaunchGate, TheNextLaunchWaitsForTheLastRankOfThisOne) {
  LaunchGate gate(true);
  Start first, next{.number = 2};
  EXPECT_TRUE(first.enter(gate));
  first.die(gate, 0);
  EXPECT_FALSE(gate.admit(next.tap(0)) || gate.admit(next.tap(1)));
  EXPECT_TRUE(gate.awaitsSurvivors() && !gate.isOver());
  first.finalize(gate, 1);
  EXPECT_TRUE(gate.isOver());
}

} // namespace
} // namespace ds::test
