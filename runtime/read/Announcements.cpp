#include "runtime/read/Announcements.h"

#include "runtime/journal/Log.h"
#include "runtime/store/FolderLock.h"
#include "runtime/store/catalog/Catalog.h"

#include <algorithm>
#include <unistd.h>

namespace ds::reading {
namespace {

bool hasServiceInMemory(const note::RunBegan &began, const std::string &name) {
  return std::ranges::any_of(began.services, [&](const Service &each) {
    return each.key.name == name && each.storesInMemory;
  });
}

note::RunBegan beginningOf(const OutputFolder &output, const std::string &run) {
  uint64_t offset = 0;
  for (note::Note &entry : readNewNotes(output.journal(run), offset))
    if (auto *began = std::get_if<note::RunBegan>(&entry))
      return std::move(*began);
  return {};
}

} // namespace

Announcements::Announcements(OutputFolder folder, std::string name,
                             bool skipsEndedJob)
    : output(std::move(folder)), service(std::move(name)) {
  for (const Path &index : {output.index(), output.stageIndex()})
    indexOffsets[index] = stampOf(index).sizeBytes;
  std::vector<std::string> runs = output.runNames();
  if (runs.empty())
    return;
  if (skipsEndedJob)
    first = isFolderLocked(output) ? nameAtLocking(output) : runs.back() + '~';
  else if (first = beginningOf(output, runs.back()).job; first.empty())
    first = runs.back();
}

void Announcements::noteService(const Service &version) {
  if (version.key.name != service)
    return;
  isInMemory = version.storesInMemory;
  hasWindow = version.program.reduction.window.has_value();
}

std::vector<std::pair<int64_t, Announcements::Fate>> Announcements::readNew() {
  std::vector<std::pair<int64_t, Fate>> news;
  for (const std::string &run : output.runNames()) {
    if (run < first)
      continue;
    for (const note::Note &entry :
         readNewNotes(output.journal(run), offsets[run])) {
      if (std::holds_alternative<note::RunBegan>(entry) ||
          std::holds_alternative<note::Restarted>(entry))
        for (int64_t step : std::exchange(held, {}))
          news.emplace_back(step, Fate::Lost);
      if (const auto *began = std::get_if<note::RunBegan>(&entry)) {
        isInMemory = hasWindow = false;
        for (const Service &each : began->services)
          noteService(each);
      } else if (const auto *done = std::get_if<note::Switched>(&entry)) {
        for (const note::Change &change : done->changes)
          if (change.added)
            noteService(*change.added);
      } else if (const auto *step = std::get_if<note::Published>(&entry);
                 step && step->service.name == service && !hasWindow) {
        news.emplace_back(step->step, step->complete     ? Fate::Stored
                                      : step->unfinished ? Fate::Pending
                                                         : Fate::Incomplete);
        if (isInMemory && step->unfinished)
          held.insert(step->step);
        else
          held.erase(step->step);
      }
    }
  }
  for (auto &[path, offset] : indexOffsets)
    for (const note::Note &entry : readNewNotes(path, offset))
      if (const auto *step = std::get_if<StepEntry>(&entry);
          // One with no file says that a restart has set its step aside.
          step && step->service == service && step->stamp.sizeBytes > 0)
        news.emplace_back(step->step,
                          step->complete ? Fate::Stored : Fate::Incomplete);
  return news;
}

bool isServedFromMemory(const OutputFolder &output,
                        const std::string &service) {
  if (access(output.contact().c_str(), F_OK) != 0)
    return false;
  std::vector<std::string> runs = output.runNames();
  return !runs.empty() &&
         hasServiceInMemory(beginningOf(output, runs.back()), service);
}

} // namespace ds::reading
