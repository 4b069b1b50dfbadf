#include "runtime/sched/Phases.h"

#include <algorithm>

namespace ds {
namespace {

using std::chrono::nanoseconds;

// In percent: this runs among the application's floating-point traps.
constexpr int tolerance = 10;
/// A little more, for a correction to arrive in.
constexpr int unusedShare = 12;
/// A shorter pause between two messages is part of the communication.
constexpr Milliseconds shortestPhase(1);
constexpr size_t longestCycle = 32;
/// The median of these many passes over a cycle that an output has lengthened.
constexpr size_t cyclesRemembered = 3;

Clock::duration share(Clock::duration whole, int percent) {
  return whole / 100 * percent;
}

bool isNear(Clock::duration error, Clock::duration scale,
            int percent = tolerance) {
  return std::chrono::abs(error) <= share(scale, percent);
}

int64_t lowerMedian(std::vector<Clock::duration> values) {
  std::ranges::sort(values);
  return nanoseconds(values[(values.size() - 1) / 2]).count();
}

} // namespace

Forecast::Forecast(Rhythm given, Instant now)
    : rhythm(std::move(given)), origin(now) {
  constexpr int64_t longestNs = int64_t{1} << 50;
  rhythm.phases.resize(std::min(rhythm.phases.size(), longestCycle));
  origin -= nanoseconds(std::clamp<int64_t>(rhythm.elapsedNs, 0, longestNs));
  for (auto &[computeNs, gapNs] : rhythm.phases) {
    computeNs = std::clamp<int64_t>(computeNs, 1, longestNs);
    gapNs = std::clamp<int64_t>(gapNs, 0, longestNs);
    period += nanoseconds(computeNs + gapNs);
  }
}

std::optional<Forecast::Span> Forecast::find(Instant now, int margin) const {
  if (rhythm.phases.empty())
    return std::nullopt;
  for (Instant begin = origin + (now - origin) / period * period;;)
    for (const auto &[computeNs, gapNs] : rhythm.phases) {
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
Rhythm PhaseTracker::learn(Instant now) const {
  Rhythm rhythm{.elapsedNs = nanoseconds(now - *computingSince).count()};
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
    rhythm.phases.push_back({lowerMedian(lengths), lowerMedian(gaps)});
  }
  return rhythm;
}

std::optional<Rhythm> PhaseTracker::correction(Instant now) {
  std::optional<Rhythm> truth;
  if (isComputing(now) && !history.empty()) {
    truth = learn(now);
    nanoseconds expected(truth->phases[0].computeNs);
    auto told = mirrored ? mirrored->phaseAt(*computingSince + expected / 2)
                         : std::nullopt;
    // One that has outlasted its forecast may end at any moment.
    if (now - *computingSince > expected + share(expected, tolerance))
      truth = Rhythm();
    else if (told && isNear(told->begin - *computingSince, expected) &&
             isNear(told->length() - expected, expected))
      return std::nullopt;
  } else if (auto told = mirrored ? mirrored->phaseAt(now) : std::nullopt;
             told && !computingSince) {
    Clock::duration slack = share(told->length(), tolerance);
    if (now < told->begin + slack || now >= told->end - slack)
      return std::nullopt;
    truth = Rhythm();
  } else if (!mirrored && !history.empty()) {
    truth = Rhythm();
  }
  if (!truth || (truth->phases.empty() && mirrored && !mirrored->phaseAt(now)))
    return std::nullopt;
  mirrored.emplace(*truth, now);
  return truth;
}

Instant PhaseTracker::nextCheck(Instant now) const {
  auto told = mirrored ? mirrored->phaseAt(now) : std::nullopt;
  if (!told)
    return history.empty() && !computingSince ? Instant::max()
                                              : now + shortestPhase;
  Instant due = told->begin + share(told->length(), tolerance);
  if (now < due)
    return due;
  return isComputing(now) ? told->end : now + shortestPhase;
}

} // namespace ds
