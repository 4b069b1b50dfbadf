#include "runtime/stager/server/Roll.h"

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

void Roll::inherit(const RunHistory &history, Instant due) {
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

bool Roll::arrive(const message::Hello &hello) {
  ranksExpected = std::max(ranksExpected, hello.ranks);
  absentees.erase(hello.rank);
  return ranksGivenUp.erase(hello.rank) > 0;
}

void Roll::lose(const message::Hello &hello, Instant due, bool hasHungUp) {
  absentees[hello.rank] = {hello.writer, due, hasHungUp};
}

std::vector<crew::Fate> Roll::investigate(Instant now) {
  if (std::ranges::none_of(
          absentees, [&](const auto &each) { return each.second.due <= now; }))
    return {};
  std::map<std::string, std::vector<Path>> logsByOwner;
  for (const std::string &folder : {run, std::string()})
    for (Path &log : output.logs(folder))
      logsByOwner[OutputFolder::ownerOf(log)].push_back(std::move(log));
  std::vector<crew::Fate> fates;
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
    using Kind = crew::Fate::Kind;
    fates.push_back({rank, finalized ? Kind::Finalized
                           : absentee.hasHungUp || !logs.empty()
                               ? Kind::Died
                               : Kind::Silent});
  }
  for (const crew::Fate &fate : fates) {
    absentees.erase(fate.rank);
    ranksGone.insert(fate.rank);
    ranksGivenUp.insert(fate.rank);
  }
  return fates;
}

bool Roll::followsUnfinishedWork(const message::Hello &hello) const {
  auto [first, end] = earlierWriters.equal_range(hello.rank);
  return std::any_of(
             first, end,
             [&](const auto &each) { return each.second != hello.writer; }) &&
         !output.logs(run).empty();
}

crew::Attendance Roll::attendance(bool hasTaps) const {
  hasTaps |= !absentees.empty();
  return {stager, hasTaps, ranksExpected,
          hasTaps ? 0 : int32_t(ranksGone.size())};
}

} // namespace ds
