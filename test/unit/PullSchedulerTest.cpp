#include "runtime/sched/PullScheduler.h"

#include "test/unit/Support.h"

namespace ds::test {
namespace {

using testing::ElementsAre;

PullDecision drain(const std::vector<PullRequest> &requests, PullState state) {
  return PullScheduler::create({"drain"})->decide(requests, state);
}

TEST(PullScheduler, DrainPullsAllThatFits) {
  PullDecision decision =
      drain({{.sizeBytes = 40}, {.sizeBytes = 50}}, {100, 10});
  EXPECT_THAT(decision.pulls, ElementsAre(0, 1));
  EXPECT_FALSE(decision.needsMemory);
}

TEST(PullScheduler, SmallRequestsDoNotPassOneThatWaitsForMemory) {
  PullDecision decision =
      drain({{.sizeBytes = 40}, {.sizeBytes = 61}, {.sizeBytes = 1}}, {100});
  EXPECT_THAT(decision.pulls, ElementsAre(0));
  EXPECT_TRUE(decision.needsMemory);
}

TEST(PullScheduler, ABlockLargerThanMemoryIsPulledAlone) {
  EXPECT_THAT(drain({{.sizeBytes = 500}, {.sizeBytes = 1}}, {100}).pulls,
              ElementsAre(0));
  EXPECT_THAT(drain({{.sizeBytes = 500}}, {100, 1}).pulls, ElementsAre());
}

struct OneAtATime : PullPolicy {
  bool allows(const PullRequest &, const PullState &state) const override {
    return state.inFlight == 0;
  }
};

TEST(PullScheduler, AWaitingRankGoesFirstAndPastThePoliciesButNotPastMemory) {
  std::vector<std::unique_ptr<PullPolicy>> stack;
  stack.push_back(std::make_unique<OneAtATime>());
  PullScheduler scheduler(std::move(stack));
  std::vector<PullRequest> requests = {
      {.sizeBytes = 10}, {.sizeBytes = 10}, {.sizeBytes = 10}};
  EXPECT_THAT(scheduler.decide(requests, {100}).pulls, ElementsAre(0));
  requests[1].waiting = requests[2].waiting = true;
  EXPECT_THAT(scheduler.decide(requests, {100}).pulls, ElementsAre(1, 2));
  EXPECT_THAT(scheduler.decide(requests, {15}).pulls, ElementsAre(1));
}

} // namespace
} // namespace ds::test
