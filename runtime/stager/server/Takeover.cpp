#include "runtime/stager/server/Takeover.h"

#include "runtime/journal/RunHistory.h"
#include "runtime/net/Channel.h"
#include "runtime/plan/Graph.h"
#include "runtime/store/read/InputFile.h"
#include "runtime/store/series/Series.h"
#include "runtime/store/write/Draft.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <ctime>

namespace ds {
namespace {

constexpr Milliseconds lockPollInterval(20);

bool isOfAStager(const Path &log) {
  return OutputFolder::ownerOf(log).starts_with("stager");
}

std::set<std::string> serviceNames(const RunHistory &history,
                                   const std::string &stream) {
  std::set<std::string> names;
  for (const ServiceRef &service :
       servicesOf(stream, history.began.services, history.began.sync))
    names.insert(service->key.name);
  for (const note::Switched &done : history.switches)
    for (const note::Change &change : done.changes)
      if (done.stream == stream)
        names.insert(change.planned.key.name);
  return names;
}

/// A stager can die between writing a file and noting that it has.
std::vector<note::Note> unnotedFiles(const OutputFolder &output,
                                     const std::string &run,
                                     const RunHistory &history) {
  std::vector<note::Note> notes;
  for (const auto &[stream, settled] : history.settled)
    for (const std::string &service : serviceNames(history, stream))
      for (int64_t step : storedSteps(output, service)) {
        const note::Published *word = history.lastWord(service, step);
        if (step <= settled.lastStep || (word && !word->unfinished))
          continue;
        if (Expected<InputFile> file =
                InputFile::open(output.stepFile(service, step));
            file && file->run == run && (file->complete || !word))
          notes.emplace_back(file->summary(service));
      }
  return notes;
}

} // namespace

std::optional<std::string> findOrphanedRun(const OutputFolder &output) {
  std::vector<std::string> runs = output.runNames();
  if (runs.empty())
    return std::nullopt;
  const std::string &newest = runs.back();
  awaitLeases(output.logs(newest));
  return std::ranges::any_of(output.logs(newest), isBeingWritten)
             ? std::optional(newest)
             : std::nullopt;
}

Status awaitOldStagers(const Path &runFolder, Instant deadline) {
  for (const Path &file : listFolder(runFolder))
    while (file.stem() == "journal" && isBeingWritten(file)) {
      if (Clock::now() >= deadline)
        awaitLeases({file});
      if (Clock::now() >= deadline && isBeingWritten(file))
        return Error{"the stager that has " + quote(file.native()) +
                     " open has not ended"};
      pollUntil({}, Clock::now() + lockPollInterval);
    }
  return {};
}

Status takeOverRun(const OutputFolder &output, const std::string &run,
                   Milliseconds patience) {
  if (Status gone =
          awaitOldStagers(output.runFolder(run), Clock::now() + patience);
      !gone)
    return gone;
  Expected<RunHistory> history = RunHistory::read(output, run);
  Expected<Graph> graph = history ? Graph::of(history->began) : history.error();
  if (!graph)
    return graph.error();
  // The stages' workers live on. The parts of a partition are named for it.
  removeDrafts(output, [&](const std::string &name) {
    const Stage *whole = graph->find(name.substr(0, name.rfind('.')));
    return graph->find(name) ||
           (whole && std::holds_alternative<action::Partition>(whole->action) &&
            !name.ends_with(chainSuffix));
  });
  LogWriter journal(output.journal(run));
  for (const note::Note &entry : unnotedFiles(output, run, *history))
    if (Status written = journal.append(entry, /*sync=*/false); !written)
      return written;
  // The other stagers are about to read it, perhaps on other hosts.
  return journal.append(note::Restarted{unixMilliseconds()}, /*sync=*/true);
}

Milliseconds ageOfRun(const std::string &run) {
  tm parts{};
  if (!strptime(run.c_str(), "%Y%m%dT%H%M%S", &parts))
    return {};
  return Milliseconds(
      std::max<int64_t>(unixMilliseconds() - 1000 * timegm(&parts), 0));
}

std::vector<message::Offer> blocksLeftByStagers(const OutputFolder &output,
                                                const std::string &run) {
  std::vector<message::Offer> offers;
  for (const Path &log : output.logs(run))
    if (Expected<LogContents> contents =
            isOfAStager(log) ? scanLog(log) : LogContents())
      for (auto &[block, offset] : contents->blocks)
        offers.push_back(
            {std::move(block), message::InLog{log.filename(), offset}});
  return offers;
}

} // namespace ds
