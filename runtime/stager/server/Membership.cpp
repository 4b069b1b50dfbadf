#include "runtime/stager/server/Membership.h"

#include <algorithm>

namespace ds {
namespace {

bool hasFinalized(const Path &log, uint64_t writer) {
  Expected<LogIndex> index = indexLog(log);
  return index &&
         std::ranges::any_of(index->notes, [&](const note::Note &entry) {
           const auto *report = std::get_if<note::TapReport>(&entry);
           return report && report->finalized && report->writer == writer;
         });
}

} // namespace

void Membership::inherit(const RunHistory &history, Instant due) {
  for (const auto &[writer, tap] : history.taps) {
    earlierWriters.emplace(tap.rank, writer);
    if (tap.stager != stager)
      continue;
    ranksExpected = std::max(ranksExpected, tap.ranks);
    if (tap.finalized)
      ranksGone.insert(tap.rank);
    else
      absentees[tap.rank] = {writer, due};
  }
}

bool Membership::arrive(const message::Hello &hello) {
  ranksExpected = std::max(ranksExpected, hello.ranks);
  absentees.erase(hello.rank);
  return ranksGivenUp.erase(hello.rank) > 0;
}

void Membership::lose(const message::Hello &hello, Instant due,
                      bool hasHungUp) {
  absentees[hello.rank] = {hello.writer, due, hasHungUp};
}

std::vector<stager_group::RankStatus> Membership::investigate(Instant now) {
  if (std::ranges::none_of(
          absentees, [&](const auto &each) { return each.second.due <= now; }))
    return {};
  std::map<std::string, std::vector<Path>> logsByOwner;
  for (const std::string &folder : {run, std::string()})
    for (Path &log : output.logs(folder))
      logsByOwner[OutputFolder::ownerOf(log)].push_back(std::move(log));
  std::vector<stager_group::RankStatus> statuses;
  for (auto &[rank, absentee] : absentees) {
    const std::vector<Path> &logs = logsByOwner[OutputFolder::ownerName(rank)];
    if (absentee.due > now)
      continue;
    // Each look is a request to a file server.
    absentee.due = now + Milliseconds(absentees.size() * 10);
    if (std::ranges::any_of(logs, isBeingWritten))
      continue;
    bool finalized =
        std::ranges::any_of(logs, [writer = absentee.writer](const Path &log) {
          return hasFinalized(log, writer);
        });
    // One that is stopped has no log yet either, if it has had no chance to
    // notice.
    using Kind = stager_group::RankStatus::Kind;
    statuses.push_back({rank, finalized ? Kind::Finalized
                              : absentee.hasHungUp || !logs.empty()
                                  ? Kind::Died
                                  : Kind::Silent});
  }
  for (const stager_group::RankStatus &rankStatus : statuses) {
    absentees.erase(rankStatus.rank);
    ranksGone.insert(rankStatus.rank);
    ranksGivenUp.insert(rankStatus.rank);
  }
  return statuses;
}

bool Membership::followsUnfinishedWork(const message::Hello &hello) const {
  auto [first, end] = earlierWriters.equal_range(hello.rank);
  return std::any_of(
             first, end,
             [&](const auto &each) { return each.second != hello.writer; }) &&
         !output.logs(run).empty();
}

stager_group::Attendance Membership::attendance(bool hasTaps) const {
  hasTaps |= !absentees.empty();
  return {stager, hasTaps, ranksExpected,
          hasTaps ? 0 : int32_t(ranksGone.size())};
}

} // namespace ds
