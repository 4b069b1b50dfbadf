// Who has come to a stager, and what became of those that left with no goodbye.
//
// A tap that loses its stager opens its log before it lets the connection go,
// so the log tells a rank that will be back from one that is dead.
#pragma once

#include "runtime/journal/RunHistory.h"
#include "runtime/stager/group/StagerGroupMessages.h"

namespace ds {

class Membership {
public:
  Membership(OutputFolder output, const std::string &run, uint32_t stager)
      : output(std::move(output)), run(run), stager(stager) {}

  /// The taps of earlier stagers have until `due` to notice that those are
  /// gone.
  void inherit(const RunHistory &history, Instant due);
  /// Returns whether the rank had been given up on.
  bool arrive(const message::Hello &hello);
  void leave(const message::Hello &hello) { ranksGone.insert(hello.rank); }
  /// Its log is not looked at before `due`.
  void lose(const message::Hello &hello, Instant due, bool hasHungUp);
  /// The ranks that have been found to be gone since the last call.
  std::vector<stager_group::RankStatus> investigate(Instant now);

  /// Whether an earlier program of this rank may have left blocks in logs,
  /// whose ordinals this one must not use again.
  bool followsUnfinishedWork(const message::Hello &hello) const;
  stager_group::Attendance attendance(bool hasTaps) const;

private:
  struct Absentee {
    uint64_t writer = 0;
    Instant due;
    bool hasHungUp = false;
  };

  const OutputFolder output;
  const std::string &run;
  const uint32_t stager;
  int32_t ranksExpected = 0;
  std::set<int32_t> ranksGone, ranksGivenUp;
  std::map<int32_t, Absentee> absentees;
  std::multimap<int32_t, uint64_t> earlierWriters; ///< By rank.
};

} // namespace ds
