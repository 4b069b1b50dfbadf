#include "tools/ds/report/StoredSteps.h"

#include "runtime/store/Restart.h"
#include "runtime/store/catalog/Catalog.h"
#include "runtime/store/series/Series.h"

#include <algorithm>

namespace ds {
namespace {

using hdf5::Handle;

/// How a service stood in the steps after `previousStep`.
struct Standing {
  int64_t previousStep = -1;
  std::string placement;
  uint32_t spell = 0;
  bool holdsHistory = false;
};

std::map<std::string, std::vector<Standing>>
standingsIn(const RunHistory &run) {
  std::map<std::string, std::vector<Standing>> all;
  std::map<ServiceKey, Service> versions;
  auto add = [&](const PlannedService &planned, int64_t previousStep) {
    std::vector<Standing> &own = all[planned.key.name];
    bool pauses = planned.selection.pausedFrom != Selection::never;
    own.push_back({previousStep,
                   planned.placeOf(versions[planned.key]).render(),
                   (own.empty() ? 0 : own.back().spell) + pauses,
                   pauses && planned.selection.history > 0});
  };
  for (const Service &service : run.began.services)
    add(PlannedService::of(versions[service.key] = service, 0), -1);
  for (const note::Switched &done : switchesOf(run))
    for (const note::Change &change : done.changes) {
      if (change.added)
        versions[change.added->key] = *change.added;
      add(change.planned, done.previousStep);
      all[change.planned.key.name].back().spell += change.removed;
    }
  return all;
}

using StepsByNumber = std::map<std::string, std::map<int64_t, ReportedStep>>;

void addJournal(StepsByNumber &all, const std::string &name,
                const RunHistory &run, const Superseded &superseded) {
  auto standings = standingsIn(run);
  for (const auto &[key, noted] : run.published) {
    if (!noted.complete || superseded.contains(key.first, noted.step))
      continue;
    // A stream that is stored whole has no service in the journal.
    Standing then{.placement = "stager"};
    const std::vector<Standing> &own = standings[key.first];
    if (auto next = std::ranges::lower_bound(own, noted.step, {},
                                             &Standing::previousStep);
        next != own.begin())
      then = *std::prev(next);
    bool wasHeld = then.holdsHistory && noted.blocksInTap == 0;
    all[key.first][noted.step] = {.step = noted.step,
                                  .run = name,
                                  .version = noted.service.version,
                                  .placement =
                                      wasHeld ? "stager" : then.placement,
                                  .spell = then.spell,
                                  .seen = noted.seen,
                                  .kept = noted.kept,
                                  .storedBytes = noted.storedBytes,
                                  .inputBytes = noted.inputBytes};
  }
}

int64_t readWhole(hid_t file, const char *owner, const char *name) {
  int64_t value = 0;
  Handle stored(H5Aopen_by_name(file, owner, name, H5P_DEFAULT, H5P_DEFAULT));
  if (H5Sget_simple_extent_npoints(Handle(H5Aget_space(stored))) == 1)
    H5Aread(stored, H5T_NATIVE_INT64, &value);
  return value;
}

Expected<ReportedStep> readStep(const Path &path, int64_t step,
                                const Runs &runs) {
  Expected<Handle> file = openStep(path);
  if (!file)
    return file.error();
  if (!hdf5::exists(*file, "/ds/blocks"))
    return hdf5::unreadable(path, "it is not a step file");
  if (readWhole(*file, "/ds", "format") > stepFileFormatVersion)
    return hdf5::unreadable(path, "it needs a newer Data Services");
  std::string run = readLabel(*file, "run");
  ReportedStep found{.step = step,
                     .run = runs.contains(run) ? run : "",
                     .version = uint32_t(readWhole(*file, "/ds", "version")),
                     .placement = readLabel(*file, "placement"),
                     .complete = readWhole(*file, "/", "complete") != 0,
                     .hasFile = true,
                     .storedBytes = bytesOnDisk(path)};
  for (const hdf5::BlockRow &row : hdf5::readTable<hdf5::BlockRow>(
           *file, "/ds/blocks", hdf5::blockRowType())) {
    found.seen += row.seen;
    found.kept += row.kept;
  }
  return found;
}

} // namespace

std::string readLabel(hid_t file, const char *name) {
  if (H5Aexists_by_name(file, "/ds", name, H5P_DEFAULT) <= 0)
    return "";
  Handle stored(H5Aopen_by_name(file, "/ds", name, H5P_DEFAULT, H5P_DEFAULT));
  Handle type(H5Aget_type(stored));
  if (H5Tget_class(type) != H5T_STRING || H5Tis_variable_str(type) != 0 ||
      H5Sget_simple_extent_npoints(Handle(H5Aget_space(stored))) != 1)
    return "";
  std::string text(H5Tget_size(type), '\0');
  H5Aread(stored, type, text.data());
  return text.substr(0, text.find('\0'));
}

std::vector<note::Switched> switchesOf(const RunHistory &run) {
  std::vector<note::Switched> switches = run.switches;
  std::map<std::string, int64_t> reached;
  for (note::Switched &done : switches) {
    int64_t &last = reached.try_emplace(done.stream, -1).first->second;
    last = done.previousStep = std::max(done.previousStep, last);
  }
  return switches;
}

Expected<StoredSteps> findStoredSteps(const OutputFolder &output,
                                      const Runs &runs,
                                      std::vector<Error> &problems) {
  Expected<std::vector<StepFileName>> files = findStepFiles(output);
  if (!files)
    return files.error();
  StepsByNumber all;
  for (const auto &[name, run] : runs)
    addJournal(all, name, run, {output, name});

  // A service's folder may have been deleted and made again by other means.
  std::map<std::string, bool> isAsNoted;
  for (const auto &[service, step] : *files) {
    Path path = output.stepFile(service, step);
    auto noted = all[service].find(step);
    bool isNoted = noted != all[service].end();
    if (isNoted && isAsNoted[service]) {
      noted->second.hasFile = true;
      continue;
    }
    Expected<ReportedStep> read = readStep(path, step, runs);
    if (!read) {
      problems.push_back(read.error());
    } else if (isNoted && read->run == noted->second.run) {
      noted->second.hasFile = isAsNoted[service] = true;
    } else {
      all[service][step] = std::move(*read);
    }
  }

  StoredSteps steps;
  for (auto &[service, own] : all)
    for (auto &[number, step] : own)
      steps[service].push_back(std::move(step));
  return steps;
}

} // namespace ds
