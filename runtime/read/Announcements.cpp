#include "runtime/read/Announcements.h"

#include "runtime/journal/Log.h"
#include "runtime/store/FolderLock.h"
#include "runtime/store/catalog/Catalog.h"

#include <algorithm>
#include <unistd.h>

namespace ds::reading {
namespace {

const Service *findService(const note::RunBegan &began,
                           const std::string &name) {
  auto found = std::ranges::find_if(began.services, [&](const Service &each) {
    return each.key.name == name;
  });
  return found == began.services.end() ? nullptr : &*found;
}

note::RunBegan beginningOf(const OutputFolder &output, const std::string &run) {
  std::optional<note::Note> first = readFirstNote(output.journal(run));
  auto *began = first ? std::get_if<note::RunBegan>(&*first) : nullptr;
  return began ? std::move(*began) : note::RunBegan();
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

bool Announcements::hasBegun() const {
  return !offsets.empty() ||
         std::ranges::any_of(output.runNames(), [&](const std::string &run) {
           return run >= first;
         });
}

void Announcements::noteService(const Service &version) {
  isInMemory = version.storesInMemory;
  readers = version.readers;
  hasWindow = version.program.reduction.window.has_value();
}

std::vector<std::pair<int64_t, Announcements::Fate>> Announcements::readNew() {
  std::vector<std::pair<int64_t, Fate>> news;
  for (const std::string &run : output.runNames()) {
    if (run < first)
      continue;
    for (const note::Note &entry :
         readNewNotes(output.journal(run), offsets[run])) {
      if (const auto *began = std::get_if<note::RunBegan>(&entry)) {
        const Service *own = findService(*began, service);
        noteService(own ? *own : Service());
      } else if (const auto *done = std::get_if<note::Switched>(&entry)) {
        for (const note::Change &change : done->changes)
          if (change.added && change.added->key.name == service)
            noteService(*change.added);
      } else if (const auto *step = std::get_if<note::Published>(&entry);
                 step && step->service.name == service && !hasWindow) {
        news.emplace_back(step->step, step->complete     ? Fate::Stored
                                      : step->unfinished ? Fate::Pending
                                                         : Fate::Incomplete);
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
  if (runs.empty())
    return false;
  note::RunBegan began = beginningOf(output, runs.back());
  const Service *own = findService(began, service);
  return own && own->storesInMemory;
}

} // namespace ds::reading
