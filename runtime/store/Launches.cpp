#include "runtime/store/Launches.h"

#include "runtime/format/Log.h"
#include "runtime/format/OutputFolder.h"

#include <algorithm>
#include <map>

namespace ds {
namespace {

/// Logs that nothing in them tells apart, from one launch or several.
struct Alike {
  Path folder;
  std::optional<note::Configured> configured;
  int32_t ranks = 0;
  std::map<std::string, std::vector<Path>> byOwner; ///< Oldest first.
};

Path timeOf(const Path &log) { return log.stem().extension(); }

Alike describe(const Path &log) {
  Alike alike{log.parent_path()};
  Expected<LogIndex> index = indexLog(log);
  if (!index)
    return alike;
  if (!index->blocks.empty())
    alike.ranks = index->blocks.front().ranks;
  for (const note::Note &entry : index->notes)
    if (const auto *configured = std::get_if<note::Configured>(&entry))
      return {alike.folder, *configured, configured->ranks};
  return alike;
}

/// A log that has lost its first note goes with the only group that it fits.
Alike &groupFor(const Alike &own, std::vector<Alike> &groups) {
  auto fits = [&](const Alike &group) {
    return group.folder == own.folder && group.ranks == own.ranks &&
           (!own.configured ||
            encode(group.configured) == encode(own.configured));
  };
  if (std::ranges::count_if(groups, fits) == 1)
    return *std::ranges::find_if(groups, fits);
  return groups.emplace_back(own);
}

/// Every tap starts its log in ds_init, so with the same number from each rank,
/// the oldest of each are one launch. Otherwise there is no telling.
void addLaunches(Alike &alike, std::vector<Launch> &launches) {
  size_t count = alike.byOwner.begin()->second.size(), first = launches.size();
  bool isDoubtful = (count > 1 && std::ssize(alike.byOwner) != alike.ranks) ||
                    std::ranges::any_of(alike.byOwner, [&](const auto &each) {
                      return each.second.size() != count;
                    });
  if (!isDoubtful)
    launches.resize(first + count, {{}, alike.configured});
  for (auto &[owner, logs] : alike.byOwner) {
    std::ranges::sort(logs, {}, timeOf);
    for (size_t i = 0; i < logs.size(); ++i)
      if (isDoubtful)
        launches.push_back({{logs[i]}, alike.configured, true});
      else
        launches[first + i].logs.push_back(logs[i]);
  }
}

} // namespace

std::vector<Launch> groupByLaunch(const std::vector<Path> &logs) {
  std::map<Path, Launch> runs;
  std::vector<std::pair<Alike, Path>> unclaimed;
  for (const Path &log : logs) {
    Alike own;
    if (absolutePath(log).parent_path().parent_path().filename() != "runs")
      own = describe(log);
    // Logs that were copied out of a run's folder have no such note either.
    if (own.configured || own.folder.filename() == "unclaimed")
      unclaimed.emplace_back(own, log);
    else
      runs[log.parent_path()].logs.push_back(log);
  }
  std::vector<Alike> groups;
  for (bool hasNote : {true, false})
    for (const auto &[own, log] : unclaimed)
      if (own.configured.has_value() == hasNote)
        groupFor(own, groups)
            .byOwner[OutputFolder::ownerOf(log)]
            .push_back(log);

  std::vector<Launch> launches;
  for (auto &[folder, run] : runs)
    launches.push_back(std::move(run));
  for (Alike &alike : groups)
    addLaunches(alike, launches);
  std::ranges::sort(launches, {}, [](const Launch &launch) {
    return timeOf(std::ranges::min(launch.logs, {}, timeOf));
  });
  return launches;
}

} // namespace ds
