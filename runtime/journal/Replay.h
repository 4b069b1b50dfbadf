// The changes that earlier launches made to a stream's services. A restart
// makes each again at the step where it first held, so that the steps that it
// writes again come out as they were.
#pragma once

#include "runtime/journal/Notes.h"

#include <set>

namespace ds {

/// What a launch takes over from those before it.
struct Inheritance {
  uint64_t earlierOutputs = 0;
  /// In order. Each holds after its `previousStep`, and its ordinals are those
  /// of the run that made it.
  std::vector<note::Switched> switches;
  std::vector<std::string> diagnostics; ///< Lines for the user.
};

/// A plain value, which a stager's planner and recovery drive alike.
class Replay {
public:
  /// An output that is past the `lastStep` of its plan.
  struct Output {
    uint64_t ordinal = 0;
    int64_t step = 0, previousStep = -1;
  };

  /// Takes note of any switch of this run, once it is committed.
  void take(const note::Switched &done);

  /// Until this is false, next() needs inherit() first.
  bool awaitsInheritance() const { return !hasInherited; }
  void inherit(Inheritance inheritance);
  /// The switch that gives `output` a plan. Services that a command has changed
  /// in this run are left as they are. History before `heldFrom` is gone.
  note::Switched next(const std::string &stream, Plan plan, Output output,
                      uint64_t heldFrom = 0) const;

  /// What this run has yet to repeat.
  std::vector<note::Switched> remaining() const;

private:
  bool hasInherited = false;
  uint64_t earlierOutputs = 0;
  std::vector<note::Switched> upcoming;
  std::set<std::string> commanded;
};

} // namespace ds
