#include "runtime/stager/planner/CostEstimator.h"

#include <algorithm>

namespace ds {
namespace {

/// What each older measurement still counts for, after an output.
constexpr double memory = 0.6;
/// The data has changed if its cost or its kept share has, by this factor.
constexpr double driftFactor = 1.5;
constexpr uint32_t driftPatience = 2;
constexpr uint64_t leastSampleGap = 4, mostSampleGap = 256;
/// Less than this on the link, or in the tap, is not worth a profile.
constexpr double leastLinkSeconds = 2e-3, leastBlockedSeconds = 2e-4;

bool isAutomatic(const StepRecord::OfService &entry) {
  return entry.planned.place == Place() && !entry.service->storesWhole();
}

double budgetOf(const StepRecord &record) {
  double budget = 0;
  for (const StepRecord::OfService &entry : record.services)
    if (double own = entry.planned.overhead; own > 0 && isAutomatic(entry))
      budget = budget > 0 ? std::min(budget, own) : own;
  return budget;
}

bool differ(double a, double b, double slack) {
  return std::max(a, b) > driftFactor * std::min(a, b) + slack;
}

void blend(double &value, double measured, double predicted) {
  if (predicted > 0 && measured > 0)
    value = memory * value +
            (1 - memory) * std::clamp(measured / predicted, 0.125, 16.0);
}

} // namespace

CostEstimator::Totals CostEstimator::sum(const StepRecord &record) {
  Totals totals;
  std::map<Instant, Instant> transfers;
  for (const StepRecord::OfRank &rank : record.ranks) {
    double kernel = 1e-9 * double(rank.times.kernel);
    double blocked = kernel + 1e-9 * double(rank.times.raw);
    totals.inputBytes += double(rank.inputBytes);
    totals.sentBytes += double(rank.sentBytes);
    totals.kernelSeconds += kernel;
    totals.filterSeconds += secondsOf(rank.filtering);
    totals.largestBlockBytes =
        std::max(totals.largestBlockBytes, double(rank.inputBytes));
    if (blocked >= totals.blockedSeconds) {
      totals.blockedSeconds = blocked;
      totals.betweenSeconds = 1e-9 * double(rank.times.between);
      totals.slowestRank = rank.rank;
    }
    // The first copy into a slab pays for its pages, and so the least counts.
    if (rank.times.raw > 0 && rank.inputBytes > 0) {
      double each = 1e-9 * double(rank.times.raw) / double(rank.inputBytes);
      copySecondsPerByte = copySecondsPerByte > 0
                               ? std::min(each, 1.1 * copySecondsPerByte)
                               : each;
    }
    transfers[rank.offered] = std::max(transfers[rank.offered], rank.landed);
  }
  // The time for which some block was on offer, and the link was this step's.
  for (auto [offered, landed] : transfers)
    if (landed > lastLanded)
      totals.linkSeconds += secondsOf(
          landed - std::max(offered, std::exchange(lastLanded, landed)));
  for (const StepRecord::OfService &entry : record.services)
    totals.outputBytes += double(entry.outputBytes);
  linkBytes = memory * linkBytes + totals.sentBytes;
  linkSeconds = memory * linkSeconds + totals.linkSeconds;
  return totals;
}

bool CostEstimator::hasDrifted(const StepRecord &record, const Totals &totals) {
  std::vector<ServiceKey> services;
  for (const StepRecord::OfService &entry : record.services)
    services.push_back(entry.planned.key);
  Baseline now{(totals.kernelSeconds + totals.filterSeconds) /
                   totals.inputBytes,
               totals.outputBytes / totals.inputBytes};
  Baseline &then = baselines.try_emplace(services, now).first->second;
  return differ(now.keptShare, then.keptShare, 0.02) ||
         differ(now.secondsPerByte, then.secondsPerByte,
                leastLinkSeconds / totals.inputBytes);
}

std::optional<StreamCosts> CostEstimator::costsOf(const StepRecord &record,
                                                  const Totals &totals) {
  StreamCosts costs{.largestBlockBytes = totals.largestBlockBytes,
                    .totalBytes = totals.inputBytes,
                    .copySecondsPerByte = copySecondsPerByte,
                    .linkSecondsPerByte =
                        linkSeconds / std::max(linkBytes, 1.0),
                    .secondsBetween = totals.betweenSeconds,
                    .budget = budgetOf(record),
                    .needsRawAnyway = record.holdsHistory};
  double inTaps = 0, inStager = 0;
  for (const StepRecord::OfService &entry : record.services) {
    costs.needsRawAnyway |= entry.service->storesWhole();
    if (entry.service->storesWhole())
      continue;
    if (!profile.contains(entry.planned.key))
      return std::nullopt;
    std::vector<PlaceCost> options = profile.at(entry.planned.key);
    options.back().sentBytes = double(entry.outputBytes) / totals.inputBytes;
    auto current = std::ranges::find(
        options, entry.planned.placeOf(*entry.service), &PlaceCost::place);
    if (current == options.end())
      return std::nullopt;
    inTaps += current->tapSeconds * totals.inputBytes;
    inStager += current->stagerSeconds * totals.inputBytes;
    costs.services.push_back(
        isAutomatic(entry) ? ServiceCosts{entry.planned.key, options,
                                          size_t(current - options.begin())}
                           : ServiceCosts{entry.planned.key, {*current}});
  }
  blend(tapSlowdown, totals.kernelSeconds, inTaps);
  blend(stagerSlowdown, totals.filterSeconds, inStager);
  costs.tapSlowdown = tapSlowdown;
  costs.stagerSlowdown = stagerSlowdown;
  return costs;
}

void CostEstimator::noteProfile(Profile taken) {
  profile = std::move(taken);
  baselines.clear();
  awaitsProfile = false;
  driftedOutputs = 0;
}

CostEstimator::Advice CostEstimator::observe(const StepRecord &record,
                                             const Plan &newest) {
  Totals totals = sum(record);
  bool isAway = false, canSplit = false;
  for (const StepRecord::OfService &entry : record.services) {
    const PlannedService &then = entry.planned;
    const PlannedService *now = newest.find(then.key.name);
    if (entry.fellBack || !now || now->key != then.key ||
        now->inTap != then.inTap || now->headOperators != then.headOperators ||
        now->place != then.place)
      return {};
    isAway |= isAutomatic(entry) && (!then.inTap || then.headOperators > 0);
    canSplit |= isAutomatic(entry) && entry.service->facts.size() > 1;
  }
  if (std::exchange(warmEdition, newest.edition) != newest.edition) {
    baselines.clear();
    return {};
  }
  if (totals.inputBytes == 0 || totals.betweenSeconds == 0 ||
      std::ranges::none_of(record.services, isAutomatic))
    return {};

  bool isDrifting = !profile.empty() && hasDrifted(record, totals);
  driftedOutputs = isDrifting ? driftedOutputs + 1 : 0;
  if (std::optional<StreamCosts> costs =
          isDrifting || awaitsProfile ? std::nullopt : costsOf(record, totals))
    return {.decision = placer.consider(*costs)};

  // With all in the taps and within budget, only the link can be saved on.
  double budget = budgetOf(record);
  double blocked = totals.blockedSeconds;
  bool couldPay = isAway ||
                  (budget > 0 && blocked > leastBlockedSeconds &&
                   blocked > budget * (blocked + totals.betweenSeconds)) ||
                  (totals.linkSeconds > leastLinkSeconds &&
                   (totals.sentBytes > 1.1 * totals.inputBytes ||
                    (canSplit && totals.linkSeconds > blocked / 2)));
  if (!couldPay || record.ordinal < nextSample ||
      (isDrifting && driftedOutputs < driftPatience))
    return {};
  // Data that never settles must not be profiled all the time.
  sampleGap = record.ordinal < nextSample + sampleGap
                  ? std::min(2 * sampleGap, mostSampleGap)
                  : leastSampleGap;
  nextSample = record.ordinal + sampleGap;
  awaitsProfile = true;
  return {.rankToSample = totals.slowestRank};
}

} // namespace ds
