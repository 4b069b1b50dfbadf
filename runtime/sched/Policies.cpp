#include "runtime/sched/Policies.h"

#include <algorithm>

namespace ds {
namespace {

using Seconds = std::chrono::duration<double>;

/// A smaller piece would spend most of its time on the round trip.
constexpr uint64_t smallestPieceBytes = 64 << 10;

uint64_t bytesIn(Clock::duration time, double bytesPerSecond) {
  return uint64_t(std::clamp(secondsOf(time) * bytesPerSecond, 0.0, 0x1p62));
}

class Phase final : public PullPolicy {
public:
  void survey(std::span<const PullRequest> requests, Instant) override {
    sharers = std::clamp<uint64_t>(
        std::ranges::count_if(requests, &PullRequest::hasStarted), 2,
        mostSharers);
  }

  Allowance allow(const PullRequest &request, const PullState &state) override {
    if (!request.forecast)
      return {};
    std::optional<Forecast::Span> window =
        request.forecast->windowAt(state.now);
    if (!window)
      return {0};
    if (state.now < window->begin)
      return {0, window->begin};
    if (!request.isDivisible)
      return {};
    // All pulls may share one link, so all that is under way must fit.
    uint64_t fits = bytesThatFit(*request.forecast, *window, state);
    uint64_t piece = std::max(fits / sharers, smallestPieceBytes);
    // Crumbs of room would make ever more, ever smaller pieces.
    uint64_t least =
        std::min(std::max(piece / 2, smallestPieceBytes), request.leftBytes());
    if (fits < state.outstandingBytes + least)
      return {0, window->end};
    return {std::min(fits - state.outstandingBytes, piece)};
  }

private:
  /// Enough ranks to fill the stager's link. More would only shrink the pieces,
  /// each of which costs a decision.
  static constexpr uint64_t mostSharers = 16;

  /// A phase can end early, and what has been asked for cannot be called back.
  /// So that is a quarter of a window at most, and far less with no end in
  /// sight.
  static uint64_t bytesThatFit(const Forecast &forecast, Forecast::Span window,
                               const PullState &state) {
    auto atLeastAPiece = [&](Clock::duration time) {
      return std::max(smallestPieceBytes,
                      bytesIn(time, state.linkBytesPerSecond));
    };
    if (std::optional<Clock::duration> usual = forecast.openEndedLength())
      return atLeastAPiece(*usual / 64);
    uint64_t fits = bytesIn(window.end - state.now, state.linkBytesPerSecond);
    if (state.outstandingBytes == 0 &&
        state.now < window.begin + window.length() / 2)
      fits = std::max(fits, smallestPieceBytes);
    return std::min(fits, atLeastAPiece(window.length() / 4));
  }

  uint64_t sharers = 1;
};

class Ordered final : public PullPolicy {
public:
  Allowance allow(const PullRequest &request, const PullState &state) override {
    return Allowance::when(request.hasStarted || !(request.mayFollowAnother ||
                                                   state.earlierOfStepWaits));
  }
};

class Concurrency final : public PullPolicy {
public:
  explicit Concurrency(uint64_t most) : most(most) {}

  Allowance allow(const PullRequest &request, const PullState &state) override {
    return Allowance::when(request.hasStarted || state.inFlight < most);
  }
  bool canStarve() const override { return false; }

private:
  uint64_t most;
};

/// Spaces out small pieces, so that they come at a rate.
class Paced : public PullPolicy {
public:
  explicit Paced(double bytesPerSecond) : bytesPerSecond(bytesPerSecond) {}

  Allowance allow(const PullRequest &, const PullState &state) override {
    if (bytesPerSecond == 0)
      return {};
    if (state.now < paidUntil)
      return {0, paidUntil};
    return {std::max(smallestPieceBytes, bytesIn(pieceTime, bytesPerSecond))};
  }
  void granted(uint64_t sizeBytes, Instant now) override {
    if (bytesPerSecond > 0)
      paidUntil = std::max(paidUntil, now - pieceTime) +
                  std::chrono::duration_cast<Clock::duration>(Seconds(
                      std::min(double(sizeBytes) / bytesPerSecond, 1e6)));
  }
  bool canStarve() const override { return false; }

protected:
  /// A timer may be this late with no loss of rate.
  static constexpr Milliseconds pieceTime{2};

  double bytesPerSecond; ///< Zero for no limit.
  Instant paidUntil;
};

/// The lowest rate at which every request meets its deadline.
class Adaptive final : public Paced {
public:
  Adaptive() : Paced(0) {}

  void survey(std::span<const PullRequest> requests, Instant now) override {
    std::vector<std::pair<Instant, uint64_t>> due;
    // The rest of the interval is for writing, and for a next output that is
    // early.
    for (const PullRequest &request : requests)
      if (request.leftBytes() > 0)
        due.emplace_back(request.offered + request.interval * 2 / 3,
                         request.leftBytes());
    std::ranges::sort(due);
    bytesPerSecond = 0;
    if (due.empty() || due.front().first <= now)
      return;
    double backlogBytes = 0;
    for (auto [deadline, sizeBytes] : due)
      bytesPerSecond =
          std::max(bytesPerSecond, (backlogBytes += double(sizeBytes)) /
                                       secondsOf(deadline - now));
    // What was granted at a lower rate must not hold up a higher one.
    paidUntil = std::min(paidUntil, now + (due.front().first - now) / 2);
  }
};

class Priority final : public PullPolicy {
public:
  Allowance allow(const PullRequest &, const PullState &state) override {
    // In pieces, so that a later request can pass.
    constexpr Milliseconds pieceTime(10);
    return {state.higherPriorityIsMoving
                ? 0
                : std::max(16 * smallestPieceBytes,
                           bytesIn(pieceTime, state.linkBytesPerSecond))};
  }
};

} // namespace

std::unique_ptr<PullPolicy> makePolicy(const PolicyConfig &config) {
  switch (config.kind) {
  case PolicyConfig::Phase:
    return std::make_unique<Phase>();
  case PolicyConfig::Ordered:
    return std::make_unique<Ordered>();
  case PolicyConfig::Concurrency:
    return std::make_unique<Concurrency>(config.amount);
  case PolicyConfig::Rate:
    return std::make_unique<Paced>(config.amount);
  case PolicyConfig::Adaptive:
    return std::make_unique<Adaptive>();
  default:
    return nullptr;
  }
}

std::unique_ptr<PullPolicy> makePriorityPolicy() {
  return std::make_unique<Priority>();
}

} // namespace ds
