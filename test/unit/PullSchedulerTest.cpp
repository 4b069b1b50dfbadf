#include "runtime/sched/PullScheduler.h"

#include "test/unit/Support.h"

namespace ds::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using Seconds = std::chrono::duration<double>;

constexpr Instant start{1000s};
constexpr uint64_t megabyte = 1'000'000;

StagingConfig stagingOf(const std::string &settings) {
  Expected<Config> config = parseConfig({"ds.toml", "[staging]\n" + settings});
  EXPECT_TRUE(config) << config.error().message;
  return config->staging;
}

std::vector<size_t> chosen(const std::string &settings,
                           std::vector<PullRequest> requests, PullState state) {
  std::vector<size_t> places;
  for (auto grant :
       PullScheduler(stagingOf(settings)).decide(requests, state).grants)
    places.push_back(grant.request);
  return places;
}

TEST(PullScheduler, IsGentleUnlessARankWaitsOrAStepWouldBeLate) {
  PullScheduler usual(stagingOf(""));
  PullRequest request{.isDivisible = true, .offered = start, .interval = 3s};
  EXPECT_TRUE(usual.isGentle(request, start + 1s));
  EXPECT_FALSE(usual.isGentle(request, start + 2s));
  EXPECT_FALSE(PullScheduler(stagingOf("schedule = ['drain']"))
                   .isGentle(request, start));
  request.waiting = true;
  EXPECT_FALSE(usual.isGentle(request, start));
}

TEST(PullScheduler, DrainPullsAllThatFits) {
  EXPECT_THAT(chosen("", {{.sizeBytes = 40}, {.sizeBytes = 50}}, {100, 10}),
              ElementsAre(0, 1));
}

TEST(PullScheduler, SmallRequestsDoNotPassOneThatWaitsForMemory) {
  std::vector<PullRequest> requests = {
      {.sizeBytes = 40}, {.sizeBytes = 61}, {.sizeBytes = 1}};
  EXPECT_THAT(chosen("", requests, {100}), ElementsAre(0));
  EXPECT_TRUE(PullScheduler().decide(requests, {100}).needsMemory);
}

TEST(PullScheduler, ABlockLargerThanMemoryIsPulledAlone) {
  EXPECT_THAT(chosen("", {{.sizeBytes = 500}, {.sizeBytes = 1}}, {100}),
              ElementsAre(0));
  EXPECT_THAT(chosen("", {{.sizeBytes = 500}}, {100, 1}), ElementsAre());
}

TEST(PullScheduler, AWaitingRankGoesFirstAndPastThePoliciesButNotPastMemory) {
  std::string one = "schedule = ['concurrency=1']";
  std::vector<PullRequest> requests(3, {.sizeBytes = 10});
  EXPECT_THAT(chosen(one, requests, {100}), ElementsAre(0));
  requests[1].waiting = requests[2].waiting = true;
  EXPECT_THAT(chosen(one, requests, {100}), ElementsAre(1, 2));
  EXPECT_THAT(chosen(one, requests, {15}), ElementsAre(1));
}

TEST(PullScheduler, OrderedByAnAttributeWaitsForEveryOffer) {
  std::string settings = "schedule = ['ordered=key']";
  auto requestsWith = [&](bool offeredAll) {
    std::vector<PullRequest> requests;
    for (float key : {2.5F, NAN, -1.0F})
      PullScheduler(stagingOf(settings))
          .classify({.attributes = {{"key", ScalarType::F32,
                                     copyBytes(&key, sizeof(key))}}},
                    true, offeredAll, requests.emplace_back());
    return requests;
  };
  EXPECT_THAT(chosen(settings, requestsWith(false), {100}), ElementsAre());
  EXPECT_THAT(chosen(settings, requestsWith(true), {100}),
              ElementsAre(2, 0, 1));
}

TEST(PullScheduler, OrderedByRankWaitsForTheRanksBelow) {
  std::string settings = "schedule = ['ordered']";
  auto requestsOf = [&](const std::vector<std::pair<int, bool>> &offers) {
    std::vector<PullRequest> requests;
    for (auto [rank, offeredBelow] : offers)
      PullScheduler(stagingOf(settings))
          .classify({.rank = rank}, offeredBelow, false,
                    requests.emplace_back());
    return requests;
  };
  EXPECT_THAT(
      chosen(settings, requestsOf({{3, false}, {1, true}, {0, true}}), {100}),
      ElementsAre(2, 1));
}

/// A stager on a link that serves its grants in turn. It decides only when
/// something happens, or at the time that the scheduler asked for.
class Link {
public:
  struct Piece {
    size_t request = 0;
    uint64_t bytes = 0;
    Instant granted, begin, end;
  };

  Link(const std::string &settings, double bytesPerSecond,
       std::vector<PullRequest> all, uint64_t memoryBytes = UINT64_MAX)
      : requests(std::move(all)), finished(requests.size(), Instant::max()) {
    PullScheduler scheduler(stagingOf(settings));
    for (Instant now = start; now != Instant::max();) {
      PullState state{memoryBytes, 0, now};
      Instant next = land(now);
      std::vector<size_t> places;
      std::vector<PullRequest> open;
      for (size_t i = 0; i < requests.size(); ++i) {
        if (requests[i].offered > now)
          next = std::min(next, requests[i].offered);
        if (requests[i].offered > now || finished[i] <= now)
          continue;
        places.push_back(i);
        open.push_back(requests[i]);
        state.usedBytes += requests[i].hasStarted ? requests[i].sizeBytes : 0;
      }
      PullDecision decision = scheduler.decide(open, state);
      for (auto [place, bytes] : decision.grants) {
        Instant begin = pieces.empty() ? now : std::max(now, pieces.back().end);
        pieces.push_back({places[place], bytes, now, begin,
                          begin + 50us +
                              std::chrono::duration_cast<Clock::duration>(
                                  Seconds(double(bytes) / bytesPerSecond))});
        requests[places[place]].hasStarted = true;
        requests[places[place]].grantedBytes += bytes;
        next = std::min(next, pieces.back().end);
      }
      EXPECT_GT(decision.retryAt, now);
      now = std::max(now + 1ns, std::min(next, decision.retryAt));
    }
  }

  double secondsUntil(size_t request) const {
    return Seconds(finished[request] - start).count();
  }

  std::vector<PullRequest> requests;
  std::vector<Instant> finished;
  std::vector<Piece> pieces;

private:
  /// Returns when the next piece lands.
  Instant land(Instant now) {
    for (; landed < pieces.size() && pieces[landed].end <= now; ++landed) {
      PullRequest &request = requests[pieces[landed].request];
      request.landedBytes += pieces[landed].bytes;
      if (request.landedBytes == request.sizeBytes)
        finished[pieces[landed].request] = now;
    }
    return landed < pieces.size() ? pieces[landed].end : Instant::max();
  }

  size_t landed = 0;
};

PullRequest block(uint64_t sizeBytes, Clock::duration after = {}) {
  return {
      .sizeBytes = sizeBytes, .isDivisible = true, .offered = start + after};
}

TEST(PullScheduler, RateHoldsOverAllRequests) {
  Link link("schedule = ['rate=10MB/s']", 1e9,
            {block(30 * megabyte), block(20 * megabyte)});
  EXPECT_NEAR(std::max(link.secondsUntil(0), link.secondsUntil(1)), 5, 0.02);
}

TEST(PullScheduler, AdaptiveTakesMostOfTheIntervalAndNoMore) {
  std::vector<PullRequest> requests = {block(100 * megabyte),
                                       block(50 * megabyte, 1s)};
  for (PullRequest &request : requests)
    request.interval = 4500ms;
  requests[1].arrival = 1;
  Link link("schedule = ['adaptive']", 1e9, requests);
  EXPECT_NEAR(link.secondsUntil(0), 2.8, 0.3);
  EXPECT_NEAR(link.secondsUntil(1), 4, 0.05);
  EXPECT_LT(Link("schedule = ['adaptive']", 1e9, {block(100 * megabyte)})
                .secondsUntil(0),
            0.11);
}

TEST(PullScheduler, PhaseUsesMostOfEachComputePhaseAndNothingElse) {
  Forecast forecast({{{80'000'000, 20'000'000}, {30'000'000, 70'000'000}}},
                    start);
  std::vector<PullRequest> requests(4, block(25 * megabyte, 85ms));
  for (PullRequest &request : requests)
    request.forecast = &forecast;
  Link link("schedule = ['phase']", 125e6, requests);
  for (const Link::Piece &piece : link.pieces) {
    auto begin = (piece.begin - start) % 200ms,
         end = begin + (piece.end - piece.begin);
    ASSERT_TRUE(end <= 80ms || (begin >= 100ms && end <= 130ms));
  }
  // The link could carry it all in 0.8 s of computing, which is 1.45 s.
  EXPECT_LT(link.secondsUntil(3), 1.45 / 0.65);
}

TEST(PullScheduler, LittleIsUnderWayInAPhaseThatMayEndAtAnyMoment) {
  Forecast forecast({{{100'000'000, 0}}}, start);
  std::vector<PullRequest> requests(8, block(10 * megabyte));
  for (PullRequest &request : requests)
    request.forecast = &forecast;
  Link link("schedule = ['phase']", 125e6, requests);
  for (const Link::Piece &piece : link.pieces)
    ASSERT_LT(piece.end - piece.granted, 2ms);
  EXPECT_LT(std::ranges::max(link.finished), start + 640ms * 5 / 4);
}

TEST(PullScheduler, ManyRanksDoNotMakePiecesSmall) {
  Forecast forecast({{{100'000'000, 20'000'000}}}, start);
  std::vector<PullRequest> requests(512, block(2 * megabyte));
  for (PullRequest &request : requests)
    request.forecast = &forecast;
  Link link("schedule = ['phase']", 1e9, requests);
  EXPECT_GT(512 * 2 * megabyte / link.pieces.size(), megabyte / 4);
}

TEST(PullScheduler, DiagnosticsPassACheckpointThatHasBegun) {
  std::vector<PullRequest> requests = {block(1000 * megabyte),
                                       block(10 * megabyte, 1s)};
  requests[1].priority = 1;
  for (std::string stack : {"'drain'", "'concurrency=1'"}) {
    Link link("priority = { diagnostics = 1 }\nschedule = [" + stack + "]",
              100e6, requests);
    EXPECT_LT(link.secondsUntil(1), 1.15);
    EXPECT_LT(link.secondsUntil(0), 10.3);
  }
}

TEST(PullScheduler, EveryPolicyOfAStackHolds) {
  Forecast forecast({{{50'000'000, 50'000'000}}}, start);
  std::vector<PullRequest> requests(4, block(megabyte));
  for (size_t i = 0; i < requests.size(); ++i) {
    requests[i].forecast = &forecast;
    requests[i].order = -double(i);
  }
  Link link("schedule = ['phase', 'ordered', 'concurrency=1', 'rate=10MB']",
            1e9, requests);
  for (const Link::Piece &piece : link.pieces)
    ASSERT_LT((piece.end - start) % 100ms, 50ms);
  EXPECT_TRUE(std::ranges::is_sorted(link.pieces, std::greater(),
                                     &Link::Piece::request));
  // 0.4 s at that rate, in half of the time.
  EXPECT_GT(link.secondsUntil(0), 0.7);
  EXPECT_LT(link.secondsUntil(0), 1.2);
}

TEST(PullScheduler, ABusyStreamOfHigherPriorityStarvesNoOther) {
  std::vector<PullRequest> requests = {block(3 * megabyte)};
  // For 6 s, more than the link can carry.
  for (int step = 1; step <= 100; ++step) {
    PullRequest &request =
        requests.emplace_back(block(megabyte, 60ms * (step - 1)));
    request.priority = 1;
    request.arrival = step;
  }
  for (std::string stack : {"'drain'", "'concurrency=1'", "'rate=8MB'"})
    for (uint64_t memoryBytes : {3 * megabyte, 1000 * megabyte}) {
      Link link("patience = '1s'\npriority = { any = 1 }\nschedule = [" +
                    stack + "]",
                10e6, requests, memoryBytes);
      EXPECT_LT(link.secondsUntil(0), 4) << stack << memoryBytes;
    }
}

TEST(PullScheduler, DiagnosticsStillMoveBesideAnOverdueCheckpoint) {
  std::vector<PullRequest> requests = {block(100 * megabyte),
                                       block(megabyte, 2s)};
  requests[1].priority = 1;
  requests[1].arrival = 1;
  Link link("patience = '1s'\npriority = { any = 1 }\nschedule = ['rate=10MB']",
            1e9, requests);
  EXPECT_LT(link.secondsUntil(1), 2.25);
}

TEST(PullScheduler, NoStackStarvesARequest) {
  const std::vector<std::string> names = {"phase",         "ordered",
                                          "concurrency=1", "concurrency=3",
                                          "rate=20MB",     "adaptive"};
  const std::vector<Forecast> forecasts = {
      {{}, start},
      {{{{1'000, 5'000'000}}}, start},
      {{{{40'000'000, 10'000'000}}}, start}};
  std::mt19937 random = repeatableRandom();
  for (unsigned round = 0; round < 8U << names.size(); ++round) {
    std::string settings =
        "patience = '1s'\npriority = { any = 1 }\nschedule = [";
    for (size_t i = 0; i < names.size(); ++i)
      settings += round >> i & 1 ? "'" + names[i] + "'," : "";
    std::vector<PullRequest> requests;
    for (int i = 0; i < 10; ++i) {
      PullRequest &request = requests.emplace_back(
          block(random() % 3 * (random() % megabyte), 1ms * (random() % 500)));
      request.isDivisible = random() % 4 > 0;
      request.priority = int32_t(random() % 3);
      request.arrival = random() % 3;
      request.order = double(random() % 5);
      request.mayFollowAnother = random() % 5 == 0;
      request.interval = 100ms * (random() % 10);
      request.forecast = random() % 4 ? &forecasts[random() % 3] : nullptr;
    }
    Link link(settings + "]", 100e6, requests, 3 * megabyte);
    // The last offer, its patience, and every byte at the lowest rate.
    ASSERT_LT(std::ranges::max(link.finished), start + 500ms + 1s + 1100ms)
        << settings;
  }
}

} // namespace
} // namespace ds::test
