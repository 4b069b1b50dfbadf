// One stream's unfinished steps, in order. Blocks are matched by step, and a
// step's ordinal is certain once it is whole. A rank that offers a later step
// than the others has skipped theirs, which is published without it.
#pragma once

#include "runtime/stager/planner/StreamPlanner.h"
#include "runtime/stager/protocol/BlockKeeper.h"

namespace ds {

class StreamState {
public:
  StreamState(std::string name, StreamPlanner planner, ProtocolContext &context,
              BlockKeeper &keeper)
      : name(std::move(name)), planner(std::move(planner)), context(context),
        keeper(keeper) {}

  HeldStep &stepNumbered(int64_t number) {
    return steps.at(ordinals.at(number));
  }
  /// Finds the step, or makes room for it. Returns its ordinal.
  uint64_t wakeStep(int64_t number);
  void unpark(uint64_t ordinal) { awake.insert(parked.extract(ordinal)); }
  void retire(uint64_t ordinal);
  /// The rank has offered the output `end`, and so will offer none before it.
  void noteSkips(uint64_t end, int32_t rank);
  /// The step of the rank's first block that only its tap's memory has.
  int64_t firstUnpulled(int32_t rank) const;

  /// Tells the lead of the outputs that all this stager's ranks have offered.
  void reportOffered(uint64_t recounts);
  void noteWhole(int64_t number);
  /// Tells the ranks that are behind which steps the others have begun.
  void announceOutputs();
  /// Lets go of the history that is too old to be asked for, or of `all`.
  void forgetHistory(bool all);
  /// Moves the journal's commit watermark past the outputs that are finished.
  void raiseWatermark();

  const std::string name;
  StreamPlanner planner;
  std::map<uint64_t, HeldStep> steps;
  std::map<int64_t, uint64_t> ordinals; ///< Of `steps`, by number.
  /// All ranks have offered the outputs before `wholeEnd`, whose ordinals are
  /// thus certain; this stager's own, those before `reportedEnd`.
  uint64_t wholeEnd = 0, reportedEnd = 0;
  int64_t lastWholeStep = -1;
  /// The ranks that lacked the outputs before this one have been told of
  /// them.
  uint64_t announcedEnd = 0;
  /// Where stagers share the ranks, one has lost a block of each of these.
  std::set<uint64_t> stalls;
  std::optional<int32_t> rankToSample;
  /// Between them, the ordinals of `steps`. A step is parked while it can
  /// only wait for another rank, so that one far ahead does not slow each
  /// event.
  std::set<uint64_t> awake, parked;

  /// The outputs before this one were whole in time, or have been called
  /// overdue.
  uint64_t timedEnd = 0;
  /// The steps that have been, and when they were last gone through, by
  /// `uptime`.
  std::set<int64_t> overdueSteps;
  Clock::duration excusedAt{};

private:
  void postpone(uint64_t first);

  ProtocolContext &context;
  BlockKeeper &keeper;
  /// The steps of finished outputs that the journal has yet to call settled.
  std::map<uint64_t, int64_t> finishedSteps;
};

using Streams = std::map<std::string, StreamState>;

} // namespace ds
