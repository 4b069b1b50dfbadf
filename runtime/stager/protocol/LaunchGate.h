// Keeps a run to one launch of the application. The lead stager asks it of each
// tap that says Hello; one of a later launch must wait for the next run. It
// does no I/O and reads no clock.
#pragma once

#include "runtime/journal/Launches.h"
#include "runtime/journal/RunHistory.h"

namespace ds {

class LaunchGate {
public:
  /// Without `mayGoBack`, a program that follows one that ended well can only
  /// write later steps, and so may share its run.
  explicit LaunchGate(bool mayGoBack) : mayGoBack(mayGoBack) {}

  /// The taps of the run's earlier stagers.
  void inherit(const RunHistory &history);
  bool admit(const note::TapReport &tap);
  /// Without `hasHungUp`, it may have gone at any time since `nowMs`.
  void leave(const note::TapReport &tap, int64_t nowMs, bool hasHungUp = true);

  /// A later launch is waiting, and this one has gone.
  bool isOver() const;
  /// A later launch is waiting only for ranks that have lost a fellow. Their
  /// host may have crashed, which closes no connection.
  bool awaitsSurvivors() const;

private:
  /// The taps that have one number of ranks. Each rank's n-th is of the n-th
  /// start, whether those run in turn or side by side.
  struct Program {
    struct Rank {
      uint32_t starts = 0, attached = 0;
    };
    std::map<int32_t, Rank> ranks;
    uint32_t starts = 0;
    uint64_t taps = 0, attached = 0, lost = 0;
    /// By start, how many blocks the first rank to finalize had written.
    std::map<uint32_t, uint64_t> blocks;
    bool endedUnevenly = false;
    Kin kin;

    bool isBroken() const { return lost > 0 || endedUnevenly; }
  };
  struct Member {
    enum class State : uint8_t { Attached, Lost, Finalized };
    int32_t rank = 0, ranks = 0;
    uint32_t start = 0;
    State state = State::Attached;
  };

  bool belongs(const note::TapReport &tap);
  void enrol(const note::TapReport &tap);
  void setState(Member &member, Member::State state);

  const bool mayGoBack;
  std::map<int32_t, Program> programs; ///< By their number of ranks.
  std::map<uint64_t, Member> members;  ///< By writer.
  uint64_t attached = 0;
  /// The first tap that was turned away.
  std::optional<note::TapReport> successor;
};

} // namespace ds
