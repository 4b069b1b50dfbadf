// Who has yet to read which of a service's steps in memory. No I/O.
//
// Each follower has a seat. A step is finished once every seat has passed it,
// and there are enough of those. One who dies leaves the seat as it is, for the
// next who comes; one who says goodbye gives it up.
#pragma once

#include "runtime/stager/group/StagerGroupMessages.h"
#include "runtime/support/Clock.h"

#include <set>

namespace ds {

class Followers {
public:
  /// For so long after the first follower has come, others are expected, if the
  /// service does not say how many there are.
  static constexpr Milliseconds gatheringTime{2000};

  /// As `readers` in Service.
  void add(int64_t step, uint32_t readers);
  void remove(int64_t step);
  /// Returns the lowest step that it has yet to read.
  std::optional<int64_t> follow(PeerId follower, const message::Follow &request,
                                Instant now);
  std::optional<int64_t> nextFor(PeerId follower) const;
  void open(PeerId reader, int64_t step);
  void close(PeerId reader, int64_t step);
  void leave(PeerId peer, bool saidGoodbye);
  size_t seatCount() const { return seats.size(); }
  /// For an earlier stager's followers, who come back only at their next call.
  /// Before any step is added.
  void addVacantSeats(size_t count);

  /// The steps that are now finished for the first time.
  std::vector<int64_t> takeFinished(Instant now);
  /// Whether it is finished, and no other follower is expected.
  bool mayGo(int64_t step) const;
  /// Whether waiting for those who are there could let another step go.
  bool areBusy(bool areStepsComing) const;

private:
  struct Seat {
    uint64_t number = 0;
    int64_t from = -1;
    std::set<int64_t> unread;
    bool isVacant = false;
  };
  struct Waiting {
    uint32_t readers = 0;
    std::set<uint64_t> passedBy; ///< Seats.
    std::multiset<PeerId> openBy;
    bool wasFinished = false;
  };

  Seat &seatOf(PeerId follower);
  bool isFinished(int64_t number, const Waiting &step) const;
  void reconsiderAll();

  std::map<int64_t, Waiting> steps;
  std::map<PeerId, Seat> seats;
  std::set<int64_t> toReconsider;
  uint64_t seatsMade = 0;
  std::optional<Instant> firstCame;
  bool haveGathered = false;
};

} // namespace ds
