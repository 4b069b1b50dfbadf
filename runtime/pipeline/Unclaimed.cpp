#include "runtime/pipeline/Unclaimed.h"

#include "runtime/format/Log.h"
#include "runtime/format/Report.h"
#include "runtime/format/Text.h"
#include "runtime/pipeline/Services.h"

#include <algorithm>

namespace ds {
namespace {

/// Logs that nothing in them tells apart, from one launch or several.
struct Alike {
  note::Configured launch;
  std::map<std::string, std::vector<Path>> byRank; ///< Oldest first.
};

Expected<note::Configured> launchOf(const Path &log) {
  Expected<LogIndex> contents = indexLog(log);
  if (!contents)
    return contents.error();
  for (const note::Note &entry : contents->notes)
    if (const auto *configured = std::get_if<note::Configured>(&entry))
      return *configured;
  return Error{quote(log.native()) +
               " is damaged: it does not say what wrote it"};
}

/// Every tap starts its log in ds_init, so with the same number from each rank,
/// the oldest of each are one launch. Otherwise there is no telling.
Expected<size_t> countLaunches(const Alike &alike) {
  const std::vector<Path> &some = alike.byRank.begin()->second;
  for (const auto &[rank, logs] : alike.byRank) {
    for (const Path &log : logs)
      if (isBeingWritten(log))
        return Error{quote(log.native()) + " is still being written"};
    if (logs.size() != some.size() ||
        (some.size() > 1 && std::ssize(alike.byRank) != alike.launch.ranks))
      return Error{"the logs in " + quote(some[0].parent_path().native()) +
                   " are from several launches on " +
                   plural(alike.launch.ranks, "rank") +
                   ", not all of whose ranks started; move away all but one "
                   "launch's (their names have the time)"};
  }
  return some.size();
}

Expected<note::RunBegan> recordedServices(const note::Configured &launch,
                                          CompileWorker &compiler) {
  Expected<Config> config = parseConfig(launch.config);
  return config ? checkServices(*config, compiler) : config.error();
}

Status claim(const OutputFolder &output, const Alike &alike,
             CompileWorker &compiler,
             const std::optional<note::RunBegan> &instead) {
  Expected<size_t> launches = countLaunches(alike);
  if (!launches)
    return launches.error();
  Expected<note::RunBegan> services =
      instead ? *instead : recordedServices(alike.launch, compiler);
  for (size_t launch = 0; launch < *launches; ++launch) {
    Expected<std::string> run =
        services ? beginRun(output, *services) : services.error();
    if (!run)
      return run.error();
    for (const auto &[rank, logs] : alike.byRank)
      if (rename(logs[launch].c_str(),
                 (output.runFolder(*run) / logs[launch].filename()).c_str()) !=
          0)
        return systemError("move", logs[launch]);
  }
  return {};
}

} // namespace

void claimLogs(const OutputFolder &output, CompileWorker &compiler,
               const std::optional<note::RunBegan> &instead) {
  // Oldest first, so that where launches overlap in steps, the earlier's stand.
  std::vector<Path> logs = output.logs("");
  std::ranges::sort(logs, {},
                    [](const Path &log) { return log.stem().extension(); });
  std::vector<Alike> groups;
  for (const Path &log : logs) {
    Expected<note::Configured> launch = launchOf(log);
    if (!launch) {
      report(launch.error());
      continue;
    }
    auto group =
        std::ranges::find(groups, encode(*launch), [](const Alike &each) {
          return encode(each.launch);
        });
    if (group == groups.end())
      group = groups.insert(group, {*launch});
    group->byRank[OutputFolder::ownerOf(log)].push_back(log);
  }
  for (const Alike &alike : groups)
    if (Status claimed = claim(output, alike, compiler, instead); !claimed)
      report(claimed.error());
}

} // namespace ds
