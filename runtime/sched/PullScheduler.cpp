#include "runtime/sched/PullScheduler.h"

#include "runtime/sched/Policies.h"
#include "runtime/support/Lists.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace ds {
namespace {

/// A block larger than all the memory is pulled alone.
bool fits(const PullRequest &request, const PullState &state) {
  return state.usedBytes == 0 ||
         state.usedBytes + request.sizeBytes <= state.memoryBytes;
}

/// By priority, then step. A step's pulls take turns, since each rank has a
/// link of its own.
std::vector<size_t> inTurn(std::span<const PullRequest> requests,
                           const PullRequest *favoured) {
  std::vector<size_t> turns = countTo(requests.size());
  std::ranges::sort(turns, {}, [&](size_t i) {
    const PullRequest &request = requests[i];
    return std::tuple(!request.waiting, &request != favoured,
                      -int64_t{request.priority}, request.arrival,
                      request.grantedBytes, request.order, i);
  });
  return turns;
}

} // namespace

PullScheduler::PullScheduler(StagingConfig given) : config(std::move(given)) {
  for (const PolicyConfig &policy : config.schedule)
    add(makePolicy(policy));
  if (!config.priorities.empty())
    add(makePriorityPolicy());
}

void PullScheduler::add(std::unique_ptr<PullPolicy> policy) {
  if (policy)
    stack.push_back(std::move(policy));
}

bool PullScheduler::canHoldBack() const {
  return std::ranges::any_of(config.schedule, [](const PolicyConfig &policy) {
    return policy.kind != PolicyConfig::Drain &&
           policy.kind != PolicyConfig::Gentle;
  });
}

bool PullScheduler::isGentle(const PullRequest &request, Instant now) const {
  // An application that never leaves the link must not make its steps late.
  Clock::duration allowed = request.interval > Clock::duration()
                                ? request.interval * 2 / 3
                                : config.patience;
  return request.isDivisible && !request.waiting &&
         now < request.offered + allowed &&
         std::ranges::count(config.schedule, PolicyConfig::Gentle,
                            &PolicyConfig::kind) > 0;
}

std::optional<std::string>
PullScheduler::missingAttribute(const Block &block) const {
  for (const PolicyConfig &policy : config.schedule)
    if (policy.kind == PolicyConfig::Ordered && !policy.text.empty() &&
        !block.attributes.find(policy.text))
      return policy.text;
  return std::nullopt;
}

int32_t PullScheduler::priorityOf(const std::string &stream) const {
  auto found = config.priorities.find(stream);
  return found == config.priorities.end() ? 0 : found->second;
}

void PullScheduler::classify(const Block &block, bool offeredBelow,
                             bool offeredAll, PullRequest &request) const {
  request.priority = priorityOf(block.stream);
  request.order = block.rank;
  request.mayFollowAnother = !offeredBelow;
  auto ordered = std::ranges::find(config.schedule, PolicyConfig::Ordered,
                                   &PolicyConfig::kind);
  if (ordered == config.schedule.end() || ordered->text.empty())
    return;
  request.mayFollowAnother = !offeredAll;
  request.order = HUGE_VAL;
  const Attribute *key = block.attributes.find(ordered->text);
  if (key && key->count() > 0)
    request.order = std::fmin(
        double(widen(numberAt(key->type, key->value.data()))), HUGE_VAL);
}

void PullScheduler::measureLink(uint64_t outstandingBytes, Instant now) {
  constexpr double memorySeconds = 0.2;
  if (lastOutstandingBytes > 0)
    unmeasuredSeconds += secondsOf(now - lastDecided);
  if (outstandingBytes < lastOutstandingBytes) {
    double kept = std::exp(-unmeasuredSeconds / memorySeconds);
    measuredBytes =
        measuredBytes * kept + double(lastOutstandingBytes - outstandingBytes);
    measuredSeconds =
        measuredSeconds * kept + std::exchange(unmeasuredSeconds, 0);
  }
  lastDecided = now;
}

const PullRequest *
PullScheduler::oldestOverdue(std::span<const PullRequest> requests,
                             Instant now) const {
  const PullRequest *oldest = nullptr;
  for (const PullRequest &request : requests)
    if (request.leftBytes() > 0 && now >= request.offered + config.patience &&
        (!oldest || std::tie(request.arrival, request.order) <
                        std::tie(oldest->arrival, oldest->order)))
      oldest = &request;
  return oldest;
}

Allowance PullScheduler::ask(const PullRequest &request,
                             const PullState &state) {
  Instant overdueAt = request.offered + config.patience;
  Allowance least;
  for (size_t i = 0; i < stack.size() && !request.waiting; ++i) {
    PullPolicy &policy = *stack[i];
    if (policy.canStarve() && state.now >= overdueAt)
      continue;
    Allowance allowed = policy.allow(request, state);
    if (allowed.bytes == 0)
      return {0, policy.canStarve() ? std::min(allowed.retryAt, overdueAt)
                                    : allowed.retryAt};
    least.bytes = std::min(least.bytes, allowed.bytes);
  }
  return least;
}

PullDecision PullScheduler::decide(std::span<const PullRequest> requests,
                                   PullState state) {
  std::map<int32_t, uint32_t, std::greater<>> startedByPriority;
  for (const PullRequest &request : requests) {
    startedByPriority[request.priority] += request.hasStarted;
    if (request.isDivisible)
      state.outstandingBytes += request.grantedBytes - request.landedBytes;
  }
  measureLink(state.outstandingBytes, state.now);
  state.linkBytesPerSecond =
      measuredSeconds > 0 ? measuredBytes / measuredSeconds : 0;
  for (const auto &policy : stack)
    policy->survey(requests, state.now);

  PullDecision decision;
  std::optional<uint64_t> stepThatWaits;
  std::optional<int32_t> highestMoving;
  // A stream of higher priority could take all the rate, slots or memory for
  // ever. So every other turn is the oldest overdue request's.
  const PullRequest *overdue = oldestOverdue(requests, state.now);
  for (size_t i : inTurn(requests, overdueHadLastTurn ? nullptr : overdue)) {
    const PullRequest &request = requests[i];
    state.earlierOfStepWaits = stepThatWaits == request.arrival;
    state.higherPriorityIsMoving = highestMoving > request.priority;
    // A pull that is held back for this one must not count against it.
    state.inFlight = 0;
    for (auto [priority, started] : startedByPriority)
      if (priority == request.priority ||
          (priority > request.priority && &request != overdue))
        state.inFlight += started;

    bool isMoving = request.landedBytes < request.grantedBytes;
    // Smaller requests may not pass one that lacks memory, or they could starve
    // it.
    bool wantsMore = request.hasStarted ? request.leftBytes() > 0 &&
                                              (!isMoving || request.waiting)
                                        : !decision.needsMemory;
    Allowance allowed = wantsMore ? ask(request, state) : Allowance{0};
    decision.retryAt = std::min(decision.retryAt, allowed.retryAt);
    if (allowed.bytes > 0 && !request.hasStarted && !fits(request, state)) {
      decision.needsMemory = true;
      allowed.bytes = 0;
    }
    if (allowed.bytes > 0 || isMoving)
      highestMoving = std::max(highestMoving, std::optional(request.priority));
    if (allowed.bytes == 0) {
      if (!request.hasStarted)
        stepThatWaits = request.arrival;
      continue;
    }

    uint64_t bytes = request.isDivisible
                         ? std::min(allowed.bytes, request.leftBytes())
                         : request.leftBytes();
    overdueHadLastTurn = &request == overdue;
    decision.grants.push_back({i, bytes});
    for (const auto &policy : stack)
      policy->granted(bytes, state.now);
    state.outstandingBytes += request.isDivisible ? bytes : 0;
    state.usedBytes += request.hasStarted ? 0 : request.sizeBytes;
    startedByPriority[request.priority] += !request.hasStarted;
  }
  lastOutstandingBytes = state.outstandingBytes;
  return decision;
}

} // namespace ds
