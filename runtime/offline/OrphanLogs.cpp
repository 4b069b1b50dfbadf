#include "runtime/offline/OrphanLogs.h"

#include "runtime/journal/Launches.h"
#include "runtime/journal/Log.h"
#include "runtime/journal/RunHistory.h"
#include "runtime/plan/Services.h"
#include "runtime/store/Restart.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Persist.h"
#include "runtime/support/Text.h"
#include "runtime/support/Warnings.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <sstream>
#include <unistd.h>

namespace ds {
namespace {

Expected<note::RunBegan> recordedServices(const Launch &launch,
                                          CompileWorker &compiler) {
  if (!launch.configured)
    return Error{quote(launch.logs[0].native()) +
                 " is damaged: it does not say what its services were; name "
                 "them with `ds recover -c ds.toml`"};
  Expected<Config> config = parseConfig(launch.configured->config);
  return config ? checkServices(*config, compiler) : config.error();
}

/// Whether the launch's other ranks are in the run, and these ended before they
/// found its stager.
bool hasTheRest(const RunHistory &history, const Launch &launch) {
  const note::Configured &own = *launch.configured;
  auto owners = transformed(launch.logs, OutputFolder::ownerOf);
  Kin kin;
  for (const auto &[writer, tap] : history.taps) {
    // A tap may have given up waiting just as it was admitted.
    if (tap.launch != launchChecksum(own) || tap.ranks != own.ranks ||
        launch.writers.contains(writer))
      continue;
    owners.push_back(OutputFolder::ownerName(tap.rank));
    kin.add(tap.origin);
    if (!tap.finalized)
      kin.noteEnd(tap.origin.initializedMs);
  }
  return std::ssize(launch.logs) < own.ranks &&
         std::ssize(owners) == own.ranks && !kin.excludes(own.origin) &&
         std::set(owners.begin(), owners.end()).size() == owners.size();
}

bool restarts(const Launch &launch) {
  Expected<Config> config =
      launch.configured ? parseConfig(launch.configured->config) : Error{};
  return config && config->restart;
}

/// Runs' names sort by when their launches ran, and not by when they were
/// recovered. A run can be begun before the launch that it then serves.
std::string nameFor(const OutputFolder &output, const Launch &launch) {
  if (launch.name.size() != uniqueName().size())
    return uniqueName();
  std::vector<std::string> runs = output.runNames();
  runs.erase(std::ranges::upper_bound(runs, launch.name), runs.end());
  if (runs.empty() || !launch.configured)
    return launch.name;
  const std::string &last = runs.back();
  Expected<RunHistory> history = RunHistory::read(output, last);
  bool servedALaterOne =
      history && !history->taps.empty() &&
      std::ranges::all_of(history->taps, [&](const auto &each) {
        return each.second.origin.initializedMs >
               launch.configured->origin.initializedMs;
      });
  // '+' sorts before any digit.
  return servedALaterOne ? last.substr(0, last.rfind('-')) + "-+" + launch.name
                         : launch.name;
}

constexpr uint64_t maxClaimsBytes = 1 << 30;

/// Lists the logs that have been moved to a run.
Path claimedOf(const OutputFolder &output, const std::string &run) {
  return output.runFolder(run) / "claimed";
}

/// A rank that was taken for dead writes its log again.
bool hadClaimed(const OutputFolder &output, const std::string &run,
                const Launch &launch) {
  Expected<std::string> names =
      readFile(claimedOf(output, run), maxClaimsBytes);
  return names &&
         names->find(launch.logs[0].filename().native()) != std::string::npos;
}

Expected<std::string> runFor(const OutputFolder &output, const Launch &launch,
                             CompileWorker &compiler,
                             const std::optional<note::RunBegan> &instead) {
  std::string job = launch.configured ? launch.configured->job : "";
  std::vector<std::string> runs =
      launch.configured ? output.runNames() : std::vector<std::string>();
  for (const std::string &run : runs)
    if (hadClaimed(output, run, launch))
      return run;
  std::optional<note::RunBegan> servicesOfJob;
  bool jobRestarts = false;
  for (const std::string &run : runs | std::views::reverse) {
    Expected<RunHistory> history = RunHistory::read(output, run);
    if (!history || (!job.empty() && history->began.job != job))
      continue;
    // Such as the run of `ds run` whose taps write only logs.
    bool isUnused = !job.empty() && !servicesOfJob && !history->recovered &&
                    history->taps.empty() && output.logs(run).empty();
    if (isUnused || hasTheRest(*history, launch))
      return run;
    if (!job.empty() && !servicesOfJob) {
      servicesOfJob = history->began;
      jobRestarts = isRestart(output, run);
    }
  }
  Expected<note::RunBegan> services = servicesOfJob ? *servicesOfJob
                                      : instead
                                          ? *instead
                                          : recordedServices(launch, compiler);
  return services ? beginRun(output, *services, jobRestarts || restarts(launch),
                             nameFor(output, launch))
                  : services.error();
}

/// Lists the logs on their way to a run, so that a kill cannot split a launch.
Path claimsOf(const OutputFolder &output, const std::string &run) {
  return output.runFolder(run) / "claims";
}

Status moveClaimedLogs(const OutputFolder &output, const std::string &run) {
  Path claims = claimsOf(output, run);
  if (access(claims.c_str(), F_OK) != 0)
    return {};
  Expected<std::string> text = readFile(claims, maxClaimsBytes);
  if (!text)
    return text.error();
  std::istringstream lines(*text);
  for (std::string line; std::getline(lines, line);) {
    Path name = Path(line).filename(), from = output.runFolder("") / name,
         to = output.runFolder(run) / name;
    if (persist([&] { return rename(from.c_str(), to.c_str()); }) != 0 &&
        errno != ENOENT)
      return systemError("move", from);
    removeLease(from);
  }
  if (persist([&] {
        return rename(claims.c_str(), claimedOf(output, run).c_str());
      }) != 0)
    return systemError("move", claims);
  return {};
}

Status claim(const OutputFolder &output, const Launch &launch,
             CompileWorker &compiler,
             const std::optional<note::RunBegan> &instead) {
  for (const Path &log : launch.logs) {
    if (isBeingWritten(log))
      return Error{quote(log.native()) + " is still being written"};
    if (Expected<LogIndex> index = indexLog(log); !index)
      return index.error();
  }
  Expected<std::string> run = runFor(output, launch, compiler, instead);
  if (!run)
    return run.error();
  Expected<std::string> earlier =
      readFile(claimedOf(output, *run), maxClaimsBytes);
  std::string names = earlier ? *earlier : "";
  for (const Path &log : launch.logs)
    names += log.filename().native() + "\n";
  Status listed = writePrivateFile(claimsOf(output, *run), names);
  return listed ? moveClaimedLogs(output, *run) : listed;
}

} // namespace

void claimLogs(const OutputFolder &output, CompileWorker &compiler,
               const std::optional<note::RunBegan> &instead, bool onlyEnded) {
  for (const std::string &run : output.runNames())
    if (Status moved = moveClaimedLogs(output, run); !moved)
      return report(moved.error());
  bool hasDoubts = false;
  // Oldest first, so that where launches overlap in steps, the earlier's stand.
  for (const Launch &launch : groupByLaunch(output.logs(""))) {
    if (onlyEnded && (launch.isDoubtful || launch.mayGrow ||
                      std::ranges::any_of(launch.logs, isBeingWritten)))
      continue;
    hasDoubts |= launch.isDoubtful;
    if (Status claimed = launch.isDoubtful
                             ? Status()
                             : claim(output, launch, compiler, instead);
        !claimed)
      report(claimed.error());
  }
  if (hasDoubts)
    report({"the logs in " + quote(output.runFolder("").native()) +
            " are from several launches, not all of whose ranks started; move "
            "away all but one launch's (their names have the time)"});
}

} // namespace ds
