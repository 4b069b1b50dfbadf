// The part of StreamPlanner that knows its ranks, and how far each has come.

#include "runtime/stager/planner/StreamPlanner.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {

std::optional<message::Opened>
StreamPlanner::refusal(const Applicant &applicant, bool idle) const {
  const auto &[tap, rank, ranks, progress, firstUnpulled] = applicant;
  if (ranks != rankCount && !(idle && rankOfTap.empty()))
    return message::Opened{stream, "the stream " + quote(stream) +
                                       " is being written by " +
                                       plural(rankCount, "rank") + ", not " +
                                       std::to_string(ranks)};
  const Member &member = members.contains(rank) ? members.at(rank) : newcomer;
  if (member.tap != 0)
    return message::Opened{stream, "another process has the stream " +
                                       quote(stream) + " open as rank " +
                                       std::to_string(rank)};
  if (isClosed())
    return message::Opened{
        .stream = stream, .refusal = closure, .mustLog = true};
  if (progress && progress->beganAlone &&
      (ranks == rankCount ? member.nextOrdinal : offered) > 0)
    return message::Opened{.stream = stream,
                           .refusal = "another program has written " +
                                      quote(stream) + " to the stager",
                           .mustLog = true};
  return std::nullopt;
}

void StreamPlanner::startOver(int32_t ranks) {
  rankCount = ranks;
  ranksJoined = 0;
  members.clear();
  newcomer = {.nextOrdinal = offered,
              .lastStep = lastOfferedStep,
              .excusedStep = lastOfferedStep};
  // Only a lone stager knows whose a rank is before it comes, and so can give
  // up on one that never does.
  rankList = countTo(treeRank.isAlone() ? ranks : 0);
  mustCount = !hasEveryRank();
}

void StreamPlanner::hear(const stager_group::MemberCount &memberCount) {
  if (memberCount.ranks != rankCount && rankOfTap.empty())
    startOver(memberCount.ranks);
  regroups = false;
  rankList.clear();
  if (memberCount.ranks == rankCount &&
      memberCount.byStager[treeRank.own] == std::ssize(members))
    rankList = keysOf(members);
}

void StreamPlanner::extendOffered(int64_t step) {
  if (step > lastOfferedStep)
    std::tie(offered, lastOfferedStep) = std::pair(offered + 1, step);
}

void StreamPlanner::join(const Applicant &applicant) {
  const auto &[tap, rank, ranks, progress, firstUnpulled] = applicant;
  if (ranks != rankCount)
    startOver(ranks);
  if (!hasEveryRank() && !members.contains(rank)) {
    mustCount = true;
    rankList.clear();
  }
  Member &member = members.try_emplace(rank, newcomer).first->second;
  member.tap = tap;
  member.lost = false;
  rankOfTap[tap] = rank;
  ranksGone.erase(rank);
  ranksJoined += !std::exchange(member.hasJoined, true);
  regroups &= ranksJoined < rankCount;

  int64_t wantedAfter = member.lastStep;
  if (progress) {
    wantedAfter =
        std::min(std::max(wantedAfter, member.excusedStep), firstUnpulled - 1);
    member.lastStep =
        std::min(std::max(member.lastStep, wantedAfter), progress->lastStep);
    member.nextOrdinal = std::min(member.nextOrdinal, progress->nextOrdinal);
  }
  effects.send(tap, message::Opened{stream, "", member.nextOrdinal, wantedAfter,
                                    timeline.all()});
  for (const auto &[key, version] : versions)
    for (const auto &[ordinal, params] : version.grants)
      if (ordinal + steeringSlack >= member.nextOrdinal)
        effects.send(tap, message::Grant{stream, key, ordinal, params});
  if (pending) {
    pending->awaited.insert(rank);
    effects.send(tap, message::Prepare{stream, pending->id});
  }
}

void StreamPlanner::leave(PeerId tap, bool saidGoodbye) {
  auto entry = rankOfTap.extract(tap);
  if (!entry)
    return;
  Member &member = members.at(entry.mapped());
  member.tap = 0;
  member.lost = !saidGoodbye;
  if (saidGoodbye)
    doubtedStep = std::max(doubtedStep, member.doubtedStep);
  if (pending && saidGoodbye)
    pending->awaited.erase(entry.mapped());
}

void StreamPlanner::hear(const stager_group::RankStatus &rankStatus) {
  if (rankStatus.kind == stager_group::RankStatus::Kind::Returned)
    ranksGone.erase(rankStatus.rank);
  else if (rankStatus.kind != stager_group::RankStatus::Kind::Silent)
    ranksGone.insert(rankStatus.rank);
}

void StreamPlanner::close(std::string why) {
  closure = std::move(why);
  for (const auto &[tap, rank] : rankOfTap)
    effects.disconnect(tap);
}

StreamPlanner::Turn StreamPlanner::noteOffer(PeerId tap, const Block &block,
                                             bool isInDoubt) {
  auto rank = rankOfTap.find(tap);
  if (rank == rankOfTap.end() || rank->second != block.rank)
    return Turn::Wrong;
  Member &member = members.at(block.rank);
  if (block.step <= member.lastStep)
    return Turn::Again;
  member.lastStep = block.step;
  if (isInDoubt && !(block.raw() && block.parts.size() == 1))
    member.doubtedStep = block.step;
  member.nextOrdinal = block.ordinal + 1;
  extendOffered(block.step);
  return block.step <= member.excusedStep ? Turn::TooLate : Turn::Next;
}

bool StreamPlanner::isAway(int32_t rank) const {
  auto member = members.find(rank);
  return member == members.end() || member->second.lost ||
         !member->second.hasJoined;
}

bool StreamPlanner::excuse(int32_t rank, int64_t step) {
  Member &member = members.try_emplace(rank, newcomer).first->second;
  if (step <= std::max(member.lastStep, member.excusedStep))
    return false;
  member.excusedStep = step;
  extendOffered(step);
  return true;
}

std::optional<std::string> StreamPlanner::obstacle() const {
  bool isOver = !retries || isClosed();
  for (int32_t rank : pending->awaited)
    if (members.at(rank).lost && (isOver || ranksGone.contains(rank)))
      return "rank " + std::to_string(rank) +
             " has disconnected before ds_finalize";
  if (regroups && (isOver || !ranksGone.empty()))
    return "not every rank has come back since the staging area restarted";
  return std::nullopt;
}

} // namespace ds
