#include "runtime/sched/Placer.h"

#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {
namespace {

constexpr uint32_t leastPatience = 3, mostPatience = 96;
/// A move within this many times its patience doubles the patience.
constexpr uint32_t calmFactor = 8;
/// A move must save this share, and this much, of what it is made for.
constexpr double leastGain = 0.15;
constexpr double leastTimeToDataSaved = 1e-3, leastBlockedSaved = 1e-4;
/// Work comes back to the taps only if it leaves this much of the budget
/// unused.
constexpr double budgetMargin = 0.2;

/// The lower the better: first what is over the budget, then the time to data.
std::pair<double, double> rate(const Estimate &guess, double budget) {
  return {budget > 0 ? std::max(guess.overhead - budget, 0.0) : 0,
          guess.timeToData()};
}

/// Changes one service at a time. The raw block is a cost that the services
/// share, so it starts from the extremes too.
Choice search(const StreamCosts &costs, const Choice &current, double budget) {
  auto rating = [&](const Choice &choice) {
    return rate(estimate(costs, choice), budget);
  };
  Choice best = current, last;
  for (const ServiceCosts &service : costs.services)
    last.push_back(service.options.size() - 1);
  for (Choice choice : {current, Choice(current.size()), last}) {
    for (bool hasImproved = true; std::exchange(hasImproved, false);)
      for (size_t s = 0; s < choice.size(); ++s)
        for (size_t option = 0; option <= last[s]; ++option) {
          Choice other = choice;
          other[s] = option;
          if (rating(other) < rating(choice)) {
            choice = other;
            hasImproved = true;
          }
        }
    if (rating(choice) < rating(best))
      best = choice;
  }
  return best;
}

std::string explain(const StreamCosts &costs, const Estimate &now,
                    const Estimate &then, bool isOverBudget) {
  std::string times = "time to data " + formatSeconds(now.timeToData()) +
                      " -> " + formatSeconds(then.timeToData());
  std::string overheads = "overhead " + formatShare(now.overhead) + " -> " +
                          formatShare(then.overhead);
  if (costs.budget > 0)
    overheads += " with a budget of " + formatShare(costs.budget);
  auto parts = [](const Estimate &guess) {
    return formatSeconds(guess.blocked) + " + " +
           formatSeconds(guess.transfer) + " + " + formatSeconds(guess.staged);
  };
  return (isOverBudget ? overheads + ", " + times : times + ", " + overheads) +
         "; in the tap, on the link and in the stager, " + parts(now) + " -> " +
         parts(then);
}

} // namespace

Estimate estimate(const StreamCosts &costs, const Choice &choice) {
  double tap = 0, stager = 0, sent = 0;
  bool needsRaw = costs.needsRawAnyway;
  for (size_t s = 0; s < choice.size(); ++s) {
    const PlaceCost &option = costs.services[s].options[choice[s]];
    tap += option.tapSeconds * costs.tapSlowdown;
    stager += option.stagerSeconds * costs.stagerSlowdown;
    sent += option.sentBytes;
    needsRaw |= option.place.kind == Placement::Stager;
  }
  Estimate guess{costs.largestBlockBytes *
                     (tap + (needsRaw ? costs.copySecondsPerByte : 0)),
                 costs.totalBytes * (sent + (needsRaw ? 1 : 0)) *
                     costs.linkSecondsPerByte,
                 costs.totalBytes * stager};
  // Once the buffers are full, the application goes at the pace of the slowest
  // stage.
  double waited =
      std::max({guess.blocked, guess.transfer - costs.secondsBetween,
                guess.staged - costs.secondsBetween});
  guess.overhead = waited > 0 ? waited / (waited + costs.secondsBetween) : 0;
  return guess;
}

std::optional<Placer::Decision> Placer::consider(const StreamCosts &costs) {
  Choice current;
  for (const ServiceCosts &service : costs.services)
    current.push_back(service.current);
  Estimate now = estimate(costs, current);
  bool isOverBudget = costs.budget > 0 && now.overhead > costs.budget;
  double budget = isOverBudget ? costs.budget
                               : std::max(costs.budget * (1 - budgetMargin),
                                          costs.budget > 0 ? now.overhead : 0);
  Choice best = search(costs, current, budget);
  Estimate then = estimate(costs, best);

  auto saves = [](double before, double after, double least) {
    return before - after >= std::max(least, leastGain * before);
  };
  auto waited = [&](const Estimate &guess) {
    return costs.secondsBetween * guess.overhead /
           std::max(1 - guess.overhead, 1e-9);
  };
  if (isOverBudget
          ? !saves(waited(now), waited(then), leastBlockedSaved)
          : !saves(now.timeToData(), then.timeToData(), leastTimeToDataSaved))
    best = current;

  if (++outputsSinceMove > uint64_t{calmFactor} * patience)
    patience = 0;
  uint32_t needed = std::max(patience, leastPatience);
  Decision decision;
  bool isDue = true;
  for (size_t s = 0; s < best.size(); ++s) {
    const ServiceCosts &service = costs.services[s];
    const Place &place = service.options[best[s]].place;
    if (best[s] == current[s]) {
      streaks.erase(service.service);
      continue;
    }
    Streak &streak = streaks[service.service];
    streak = {place, streak.place == place ? streak.outputs + 1 : 1};
    isDue &= streak.outputs >= needed;
    decision.moves[service.service] = place;
  }
  if (!isDue || decision.moves.empty())
    return std::nullopt;
  streaks.clear();
  patience = std::clamp(2 * patience, leastPatience, mostPatience);
  outputsSinceMove = 0;
  decision.reason = explain(costs, now, then, isOverBudget);
  return decision;
}

} // namespace ds
