#include "runtime/sched/Balancer.h"

#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace ds {
namespace {

/// Workers that are busier than this clear no backlog.
constexpr double busiest = 0.9;
/// A backlog should be gone in so many times the goal.
constexpr double catchUpGoals = 4;
/// One step in the queue may be chance.
constexpr uint64_t shortestBacklog = 2;
/// Only the user brings a stage back, so a brief delay must not cost one.
constexpr double hopelessGoals = 2;

double stepSeconds(const StageLoad &stage) {
  return stage.workSeconds / (stage.isMpi ? stage.workers : 1);
}

uint32_t withinLimits(const StageLoad &stage, double workers) {
  return uint32_t(std::clamp<double>(std::ceil(workers), stage.fewestWorkers,
                                     stage.mostWorkers));
}

/// The fewest with which it keeps up, and can meet its goal.
uint32_t steadyWorkers(const StageLoad &stage) {
  bool sharesSteps = stage.isMpi && stage.goalSeconds > 0;
  return withinLimits(
      stage, std::max(stage.demand(),
                      sharesSteps ? stage.workSeconds / stage.goalSeconds : 0) /
                 busiest);
}

bool isLate(const StageLoad &stage) {
  return stage.goalSeconds > 0 && stage.expectedLatency() > stage.goalSeconds;
}

bool isSwamped(const StageLoad &stage) {
  return stage.queued >= shortestBacklog && stage.demand() > stage.workers;
}

bool isHopeless(const StageLoad &stage) {
  return isSwamped(stage) && stage.goalSeconds > 0 &&
         stage.expectedLatency() > hopelessGoals * stage.goalSeconds;
}

/// Replicas cannot make one step faster, so only a queue counts against them.
bool isBehind(const StageLoad &stage) {
  return stage.workers > 0 &&
         (isSwamped(stage) ||
          (isLate(stage) && (stage.queued > 0 || stage.isMpi)));
}

uint32_t wantedWorkers(const StageLoad &stage) {
  double horizon =
      catchUpGoals * std::max({stage.goalSeconds, stepSeconds(stage), 1e-3});
  return std::max(steadyWorkers(stage),
                  withinLimits(stage, stage.demand() + double(stage.queued) *
                                                           stage.workSeconds /
                                                           horizon));
}

class Balancer {
public:
  Balancer(std::span<const StageLoad> stages, uint32_t poolWorkers)
      : stages(stages), spares(poolWorkers),
        byPriority(countTo(stages.size())) {
    for (const StageLoad &stage : stages) {
      workers.push_back(stage.workers);
      spares -= std::min(spares, stage.workers);
    }
    std::ranges::sort(byPriority, {}, [&](size_t i) {
      const StageLoad &stage = stages[i];
      return std::tuple(stage.priority,
                        stage.demand() / std::max(stage.workers, 1U), i);
    });
  }

  std::optional<Trade> choose(bool mayTakeOffline) {
    std::vector<size_t> bottlenecks;
    for (size_t i : byPriority)
      if (isBehind(stages[i]) && !stages[i].isPinned)
        bottlenecks.insert(bottlenecks.begin(), i);
    for (size_t i : bottlenecks)
      if (std::optional<Trade> trade = grow(i))
        return trade;
    for (size_t i : bottlenecks)
      if (mayTakeOffline && isHopeless(stages[i]))
        if (std::optional<Trade> trade = shed(i))
          return trade;
    return std::nullopt;
  }

private:
  std::string trouble(size_t i) const {
    const StageLoad &stage = stages[i];
    return quote(stage.name) + " has " + plural(stage.queued, "step") +
           " waiting" +
           (isLate(stage)
                ? " and a latency of " +
                      formatSeconds(stage.expectedLatency()) +
                      ", against a goal of " + formatSeconds(stage.goalSeconds)
                : "");
  }

  std::optional<Trade> grow(size_t i) {
    uint32_t wanted = wantedWorkers(stages[i]);
    std::vector<std::string> gains;
    auto take = [&](uint32_t available) {
      uint32_t taken =
          std::min(available, wanted - std::min(wanted, workers[i]));
      workers[i] += taken;
      return taken;
    };
    if (uint32_t taken = take(spares))
      gains.push_back(plural(taken, "spare worker"));
    for (size_t donor : byPriority) {
      const StageLoad &stage = stages[donor];
      if (donor == i || stage.isPinned || isBehind(stage))
        continue;
      if (uint32_t taken = take(
              stage.workers - std::min(stage.workers, wantedWorkers(stage)))) {
        workers[donor] -= taken;
        gains.push_back(plural(taken, "worker") + " from " + quote(stage.name));
      }
    }
    if (gains.empty())
      return std::nullopt;
    return Trade{workers, trouble(i) + "; it gets " + join(gains, " and ")};
  }

  /// The stage and those of its dependants that are online, if all may go.
  std::vector<size_t> lostWith(size_t victim) const {
    std::vector<size_t> lost = {victim};
    std::ranges::copy_if(stages[victim].dependants, std::back_inserter(lost),
                         [&](size_t i) { return workers[i] > 0; });
    bool mayGo =
        workers[victim] > 0 && std::ranges::none_of(lost, [&](size_t i) {
          return stages[i].isEssential || stages[i].isPinned;
        });
    return mayGo ? lost : std::vector<size_t>();
  }

  /// Stages that matter less go first, but only if that saves the bottleneck or
  /// it is essential.
  std::optional<Trade> shed(size_t i) {
    const StageLoad &bottleneck = stages[i];
    std::optional<std::vector<size_t>> best;
    auto cost = [&](const std::vector<size_t> &lost) {
      return std::pair(stages[lost[0]].priority, lost.size());
    };
    uint32_t reachable = workers[i];
    for (size_t victim : byPriority) {
      std::vector<size_t> lost = lostWith(victim);
      if (lost.empty() || std::ranges::any_of(lost, [&](size_t each) {
            return each == i || (!bottleneck.isEssential &&
                                 stages[each].priority >= bottleneck.priority);
          }))
        continue;
      reachable += workers[victim];
      if (!best || cost(lost) < cost(*best))
        best = lost;
    }
    reachable = std::min(reachable, bottleneck.mostWorkers);
    if (reachable <= workers[i] ||
        (!bottleneck.isEssential && reachable <= bottleneck.demand()))
      best = lostWith(i);
    if (best->empty())
      return std::nullopt;
    std::vector<std::string> names;
    for (size_t each : *best) {
      workers[each] = 0;
      names.push_back(quote(stages[each].name));
    }
    return Trade{workers,
                 trouble(i) + ", and no worker can be spared; " + join(names) +
                     (names.size() == 1 ? " goes" : " go") + " offline"};
  }

  std::span<const StageLoad> stages;
  uint32_t spares;
  std::vector<uint32_t> workers;
  std::vector<size_t> byPriority; ///< Lowest first, and then the least busy.
};

} // namespace

double StageLoad::expectedLatency() const {
  if (workers == 0)
    return 0;
  return stepSeconds(*this) +
         std::max(longestWaitSeconds, double(queued) * workSeconds / workers);
}

std::optional<Trade> chooseTrade(std::span<const StageLoad> stages,
                                 uint32_t poolWorkers, bool mayTakeOffline) {
  return Balancer(stages, poolWorkers).choose(mayTakeOffline);
}

} // namespace ds
