#include "runtime/stager/protocol/Followers.h"

#include <algorithm>
#include <limits>

namespace ds {

void Followers::add(int64_t step, uint32_t readers) {
  steps[step].readers = readers;
  for (auto &[follower, seat] : seats)
    if (step > seat.from)
      seat.unread.insert(step);
}

void Followers::remove(int64_t step) {
  steps.erase(step);
  for (auto &[follower, seat] : seats)
    seat.unread.erase(step);
}

Followers::Seat &Followers::seatOf(PeerId follower) {
  if (seats.contains(follower))
    return seats.at(follower);
  auto vacant = std::ranges::find_if(
      seats, [](const auto &each) { return each.second.isVacant; });
  return seats[follower] = {vacant == seats.end()
                                ? ++seatsMade
                                : seats.extract(vacant).mapped().number};
}

std::optional<int64_t> Followers::follow(PeerId follower,
                                         const message::Follow &request,
                                         Instant now) {
  firstCame = firstCame.value_or(now);
  Seat &seat = seatOf(follower);
  if (request.from) {
    seat.from = *request.from;
    seat.unread.clear();
    for (auto each = steps.upper_bound(seat.from); each != steps.end();
         ++each) {
      seat.unread.insert(each->first);
      each->second.passedBy.erase(seat.number);
    }
    reconsiderAll();
  }
  if (steps.contains(request.passed)) {
    seat.unread.erase(request.passed);
    steps.at(request.passed).passedBy.insert(seat.number);
    toReconsider.insert(request.passed);
  }
  return nextFor(follower);
}

std::optional<int64_t> Followers::nextFor(PeerId follower) const {
  auto seat = seats.find(follower);
  if (seat == seats.end() || seat->second.unread.empty())
    return std::nullopt;
  return *seat->second.unread.begin();
}

void Followers::open(PeerId reader, int64_t step) {
  steps.at(step).openBy.insert(reader);
}

void Followers::close(PeerId reader, int64_t step) {
  if (!steps.contains(step))
    return;
  std::multiset<PeerId> &openBy = steps.at(step).openBy;
  if (auto one = openBy.find(reader); one != openBy.end())
    openBy.erase(one);
  toReconsider.insert(step);
}

void Followers::leave(PeerId peer, bool saidGoodbye) {
  for (auto &[number, step] : steps)
    step.openBy.erase(peer);
  if (saidGoodbye)
    seats.erase(peer);
  else if (seats.contains(peer))
    seats.at(peer).isVacant = true;
  reconsiderAll();
}

void Followers::addVacantSeats(size_t count) {
  // Under ids that no peer has, since those count up.
  for (size_t i = 0; i < count; ++i)
    seats[std::numeric_limits<PeerId>::max() - i] = {.number = ++seatsMade,
                                                     .isVacant = true};
}

void Followers::reconsiderAll() {
  for (const auto &[number, step] : steps)
    toReconsider.insert(toReconsider.end(), number);
}

bool Followers::isFinished(int64_t number, const Waiting &step) const {
  return step.passedBy.size() >= std::max(step.readers, 1U) &&
         step.openBy.empty() &&
         std::ranges::none_of(seats, [&](const auto &each) {
           return each.second.unread.contains(number);
         });
}

std::vector<int64_t> Followers::takeFinished(Instant now) {
  haveGathered = firstCame && now >= *firstCame + gatheringTime;
  std::vector<int64_t> finished;
  for (int64_t number : std::exchange(toReconsider, {}))
    if (steps.contains(number) && isFinished(number, steps.at(number)) &&
        !std::exchange(steps.at(number).wasFinished, true))
      finished.push_back(number);
  return finished;
}

bool Followers::mayGo(int64_t step) const {
  const Waiting &waiting = steps.at(step);
  return (waiting.readers > 0 || haveGathered) && isFinished(step, waiting);
}

bool Followers::areBusy(bool areStepsComing) const {
  auto isWanted = [&](const auto &each) { return !mayGo(each.first); };
  return (areStepsComing || std::ranges::any_of(steps, isWanted)) &&
         ((firstCame && !haveGathered) ||
          std::ranges::any_of(
              seats, [](const auto &each) { return !each.second.isVacant; }));
}

} // namespace ds
