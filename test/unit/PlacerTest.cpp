#include "runtime/sched/Placer.h"

#include <cmath>
#include <gmock/gmock.h>

namespace ds {
namespace {

constexpr double perGigabyte = 1e-9;
const ServiceKey key{"a", 1};
enum : uint8_t { stager, split, tap };

/// One rank puts 100 MB each second, over a link of 1 GB/s. A cheap filter
/// keeps `kept` of it, and then an operator that takes `tailSeconds` for each
/// GB makes that `growth` times as large.
StreamCosts chain(size_t current, double kept, double growth,
                  double tailSeconds) {
  double head = 0.05 * perGigabyte, tail = kept * tailSeconds * perGigabyte;
  return {.services = {{key,
                        {{{Placement::Stager}, 0, head + tail},
                         {{Placement::Split, "head"}, head, tail, kept},
                         {{Placement::Tap}, head + tail, 0, kept * growth}},
                        current}},
          .largestBlockBytes = 1e8,
          .totalBytes = 1e8,
          .copySecondsPerByte = 0.1 * perGigabyte,
          .linkSecondsPerByte = perGigabyte,
          .secondsBetween = 1};
}

/// Where it is after ten outputs.
std::string settle(const StreamCosts &costs, std::string *reason = nullptr) {
  Placer placer;
  for (int output = 0; output < 10; ++output)
    if (auto decision = placer.consider(costs)) {
      if (reason)
        *reason = decision->reason;
      return decision->moves.at(key).render();
    }
  return costs.services[0].options[costs.services[0].current].place.render();
}

TEST(Placer, AddsUpTheStages) {
  Estimate guess = estimate(chain(tap, 0.1, 4, 2), {split});
  EXPECT_NEAR(guess.blocked, 0.005, 1e-9);
  EXPECT_NEAR(guess.transfer, 0.010, 1e-9);
  EXPECT_NEAR(guess.staged, 0.020, 1e-9);
  EXPECT_NEAR(guess.overhead, 0.005 / 1.005, 1e-9);
}

TEST(Placer, SendsTheLeastWhenThereIsNoBudget) {
  EXPECT_EQ(settle(chain(stager, 0.1, 0.1, 1)), "tap");
  EXPECT_EQ(settle(chain(tap, 0.1, 4, 1)), "split:head");
}

TEST(Placer, KeepsToTheBudgetThoughTheDataIsLater) {
  StreamCosts costs = chain(tap, 0.1, 0.1, 5);
  EXPECT_EQ(settle(costs), "tap");
  costs.budget = 0.01;
  std::string reason;
  EXPECT_EQ(settle(costs, &reason), "split:head");
  EXPECT_THAT(reason, testing::StartsWith(
                          "overhead 5.2 % -> 0.5 % with a budget of 1 %"));
}

TEST(Placer, LeavesWorkInTheTapsIfTheStagerWouldFallBehind) {
  StreamCosts costs = chain(tap, 0.1, 0.1, 5);
  costs.budget = 0.01;
  costs.totalBytes *= 64;
  EXPECT_EQ(settle(costs), "tap");
}

TEST(Placer, MovesServicesTogetherToShareOneRawBlock) {
  StreamCosts costs = chain(tap, 0.6, 1, 0);
  for (const char *name : {"b", "c"}) {
    costs.services.push_back(costs.services[0]);
    costs.services.back().service.name = name;
  }
  EXPECT_EQ(settle(costs), "stager");
}

int movesIn(int outputs, const std::function<double(int)> &growthAt) {
  Placer placer;
  size_t current = tap;
  int moves = 0;
  for (int output = 0; output < outputs; ++output)
    if (auto decision =
            placer.consider(chain(current, 0.1, growthAt(output), 1))) {
      current = decision->moves.at(key).kind == Placement::Tap ? tap : split;
      ++moves;
    }
  return moves;
}

TEST(Placer, DoesNotFlap) {
  EXPECT_EQ(
      movesIn(1000,
              [](int output) { return 1 + 0.25 * std::sin(output * output); }),
      0);
  EXPECT_EQ(movesIn(1000, [](int output) { return output % 50 < 2 ? 8 : 0.1; }),
            0);
  EXPECT_LE(movesIn(1000, [](int output) { return output % 10 < 5 ? 8 : 0.1; }),
            40);
  EXPECT_EQ(
      movesIn(1000, [](int output) { return output / 250 % 2 ? 8 : 0.1; }), 3);
}

} // namespace
} // namespace ds
