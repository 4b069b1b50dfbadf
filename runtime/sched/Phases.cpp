#include "runtime/sched/Phases.h"

#include <algorithm>

namespace ds {
namespace {

using std::chrono::nanoseconds;

// In percent: this runs among the application's floating-point traps.
constexpr int tolerance = 10;
/// For an error that would have the stager pull while the rank communicates.
constexpr int harmfulTolerance = 5;
/// The rest is for a correction to arrive in, and for ranks that are out of
/// step.
constexpr int unusedShare = 12;
/// A shorter pause between two messages is part of the communication.
constexpr Milliseconds shortestPhase(1);
constexpr size_t longestCycle = 32;
/// The median of these many passes over a cycle that an output has lengthened.
constexpr size_t cyclesRemembered = 3;
/// After a phase that ends early, no end is forecast for at least so many.
constexpr size_t phasesToRegainTrust = 8;
/// The start of a phase wakes nobody, so it is looked for this often a phase.
constexpr int checksPerPhase = 50;

Clock::duration share(Clock::duration whole, int percent) {
  return whole / 100 * percent;
}

bool isNear(Clock::duration error, Clock::duration scale, int percent) {
  return std::chrono::abs(error) <= share(scale, percent);
}

/// `spare` is how far one end of a forecast phase lies inside the true one.
bool isTolerable(Clock::duration spare, Clock::duration length) {
  return spare >= -share(length, harmfulTolerance) &&
         spare <= share(length, tolerance);
}

int64_t lowerMedian(std::vector<Clock::duration> values) {
  std::ranges::sort(values);
  return nanoseconds(values[(values.size() - 1) / 2]).count();
}

} // namespace

Forecast::Forecast(PhaseProfile given, Instant now)
    : profile(std::move(given)), origin(now) {
  constexpr int64_t longestNs = int64_t{1} << 50;
  profile.phases.resize(std::min(profile.phases.size(), longestCycle));
  origin -= nanoseconds(std::clamp<int64_t>(profile.elapsedNs, 0, longestNs));
  for (auto &[computeNs, gapNs] : profile.phases) {
    computeNs = std::clamp<int64_t>(computeNs, 1, longestNs);
    gapNs = std::clamp<int64_t>(gapNs, 0, longestNs);
    period += nanoseconds(computeNs + gapNs);
  }
}

std::optional<Forecast::Span> Forecast::find(Instant now, int margin) const {
  if (profile.phases.empty())
    return std::nullopt;
  if (openEndedLength())
    return Span{origin + share(period, margin), Instant::max()};
  for (Instant begin = origin + (now - origin) / period * period;;)
    for (const auto &[computeNs, gapNs] : profile.phases) {
      Clock::duration unused = share(nanoseconds(computeNs), margin);
      if (Instant end = begin + nanoseconds(computeNs) - unused; now < end)
        return Span{begin + unused, end};
      begin += nanoseconds(computeNs + gapNs);
    }
}

std::optional<Forecast::Span> Forecast::phaseAt(Instant now) const {
  return find(now, 0);
}

std::optional<Forecast::Span> Forecast::windowAt(Instant now) const {
  return find(now, unusedShare);
}

std::optional<Clock::duration> Forecast::openEndedLength() const {
  if (profile.phases.size() == 1 && profile.phases[0].gapNs == 0)
    return period;
  return std::nullopt;
}

void PhaseTracker::beginCompute(Instant now) {
  computingSince = computingSince.value_or(now);
}

bool PhaseTracker::endCompute(Instant now) {
  bool counts = isComputing(now);
  if (counts) {
    history.push_back({*computingSince, now});
    ++phasesThisIteration;
  }
  if (history.size() > cyclesRemembered * longestCycle)
    history.pop_front();
  computingSince.reset();
  return counts;
}

void PhaseTracker::beginIteration() {
  if (std::exchange(hasIterated, true) && phasesThisIteration <= longestCycle)
    phasesPerIteration = phasesThisIteration;
  phasesThisIteration = 0;
}

bool PhaseTracker::isComputing(Instant now) const {
  return computingSince && now - *computingSince >= shortestPhase;
}

/// The fewest phases that were about as long the last two or three times round.
size_t PhaseTracker::cycleLength() const {
  if (phasesPerIteration > 0)
    return phasesPerIteration;
  for (size_t cycle = 1; cycle <= std::min(longestCycle, history.size() / 2);
       ++cycle) {
    size_t compared =
        std::min(std::max<size_t>(2 * cycle, 6), history.size() - cycle);
    if (std::equal(history.rbegin(), history.rbegin() + compared,
                   history.rbegin() + cycle, [](const auto &a, const auto &b) {
                     return isNear(a.length() - b.length(), a.length(),
                                   3 * tolerance);
                   }))
      return cycle;
  }
  return 1;
}

/// Starts with the phase that is under way.
PhaseProfile PhaseTracker::learn(Instant now) const {
  PhaseProfile profile{.elapsedNs = nanoseconds(now - *computingSince).count()};
  size_t cycle = cycleLength();
  for (size_t phase = 0; phase < cycle; ++phase) {
    std::vector<Clock::duration> lengths, gaps;
    for (size_t back = cycle - phase;
         back <= history.size() && lengths.size() < cyclesRemembered;
         back += cycle) {
      auto past = history.end() - back;
      lengths.push_back(past->length());
      gaps.push_back((back == 1 ? *computingSince : past[1].begin) - past->end);
    }
    profile.phases.push_back(
        {lowerMedian(lengths), std::max<int64_t>(lowerMedian(gaps), 1)});
  }
  return profile;
}

/// Whether a recent phase was over while `profile` would still have had
/// it pulled from.
bool PhaseTracker::hasEndedEarly(const PhaseProfile &profile) const {
  size_t cycle = profile.phases.size();
  size_t recent =
      std::min(history.size(), std::max(phasesToRegainTrust, cycle));
  for (size_t back = 1; back <= recent; ++back) {
    nanoseconds expected(
        profile.phases[(cycle - back % cycle) % cycle].computeNs);
    if ((history.end() - back)->length() <
        expected - share(expected, unusedShare))
      return true;
  }
  return false;
}

std::optional<PhaseProfile>
PhaseTracker::correctionWhileComputing(Instant now) const {
  PhaseProfile truth = learn(now);
  nanoseconds expected(truth.phases[0].computeNs);
  bool toldOpenEnded = mirrored && mirrored->openEndedLength();
  if (hasEndedEarly(truth) ||
      now - *computingSince > expected + share(expected, tolerance)) {
    truth.phases = {{expected.count(), 0}};
    return toldOpenEnded ? std::nullopt : std::optional(truth);
  }
  auto told = mirrored && !toldOpenEnded
                  ? mirrored->phaseAt(*computingSince + expected / 2)
                  : std::nullopt;
  if (told && isTolerable(told->begin - *computingSince, expected) &&
      isTolerable(*computingSince + expected - told->end, expected))
    return std::nullopt;
  return truth;
}

/// Whether the stager takes the rank to be well inside a phase.
bool PhaseTracker::promisesComputing(Instant now) const {
  if (mirrored->openEndedLength())
    return true;
  auto told = mirrored->phaseAt(now);
  if (!told || computingSince)
    return false;
  Clock::duration slack = share(told->length(), harmfulTolerance);
  return now >= told->begin + slack && now < told->end - slack;
}

std::optional<PhaseProfile> PhaseTracker::correction(Instant now) {
  if (history.empty())
    return std::nullopt;
  std::optional<PhaseProfile> truth;
  if (isComputing(now))
    truth = correctionWhileComputing(now);
  else if (!mirrored || promisesComputing(now))
    truth = PhaseProfile();
  if (truth)
    mirrored.emplace(*truth, now);
  return truth;
}

Instant PhaseTracker::nextCheck(Instant now) const {
  if (history.empty())
    return computingSince ? now + shortestPhase : Instant::max();
  Clock::duration shortest = Clock::duration::max();
  for (const Forecast::Span &past : history)
    shortest = std::min(shortest, past.length());
  Instant soon =
      now + std::max<Clock::duration>(shortestPhase, shortest / checksPerPhase);
  auto told = mirrored ? mirrored->phaseAt(now) : std::nullopt;
  if (!told || mirrored->openEndedLength())
    return soon;
  Instant due = told->begin + share(told->length(), harmfulTolerance);
  if (now < due)
    return due;
  return isComputing(now) ? told->end : soon;
}

} // namespace ds
