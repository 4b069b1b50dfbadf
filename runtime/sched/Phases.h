// Predicts a rank's compute phases, in which a pull costs it nothing.
//
// The tap holds a copy of the forecast that its stager has, and sends a new one
// only when events stray from it by a tenth of a phase, or half that towards
// harm. The stager leaves a little more unused at either end.
//
// Where the end of a phase cannot be foreseen, the phase profile is open-ended:
// one phase, of the usual length, with no gap. It holds until the tap revokes
// it.
#pragma once

#include "runtime/model/PhaseProfile.h"
#include "runtime/support/Clock.h"

#include <deque>

namespace ds {

/// A phase profile, from the moment when it was sent or received.
class Forecast {
public:
  Forecast(PhaseProfile profile, Instant now);

  struct Span {
    Instant begin, end;
    Clock::duration length() const { return end - begin; }
  };

  /// The compute phase that `now` is in, or else the next. Absent while the
  /// rank is off its beat.
  std::optional<Span> phaseAt(Instant now) const;
  /// The same, without the ends that may be wrong.
  std::optional<Span> windowAt(Instant now) const;
  /// If the phase may end at any moment: how long one usually lasts.
  std::optional<Clock::duration> openEndedLength() const;

private:
  std::optional<Span> find(Instant now, int margin) const;

  PhaseProfile profile;
  Instant origin;
  Clock::duration period{};
};

/// The tap's side: learns the phase profile from events.
class PhaseTracker {
public:
  void beginCompute(Instant now);
  /// Returns whether it had lasted long enough to count.
  bool endCompute(Instant now);
  /// Says how many phases repeat. Without it, that is inferred.
  void beginIteration();

  /// A phase profile to send, if the last one sent has proved wrong.
  std::optional<PhaseProfile> correction(Instant now);
  /// When correction() could next have one, if no event comes first.
  Instant nextCheck(Instant now) const;

private:
  bool isComputing(Instant now) const;
  size_t cycleLength() const;
  PhaseProfile learn(Instant now) const;
  bool hasEndedEarly(const PhaseProfile &profile) const;
  std::optional<PhaseProfile> correctionWhileComputing(Instant now) const;
  bool promisesComputing(Instant now) const;

  std::deque<Forecast::Span> history; ///< The newest last.
  std::optional<Instant> computingSince;
  size_t phasesThisIteration = 0, phasesPerIteration = 0;
  bool hasIterated = false;
  std::optional<Forecast> mirrored;
};

} // namespace ds
