#include "runtime/pipeline/Unclaimed.h"

#include "runtime/format/Checksum.h"
#include "runtime/format/Log.h"
#include "runtime/format/Persist.h"
#include "runtime/format/Report.h"
#include "runtime/format/Text.h"
#include "runtime/pipeline/Services.h"
#include "runtime/store/Launches.h"
#include "runtime/store/RunHistory.h"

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

/// The run that all the launch's other ranks are in, if these ended before its
/// stager was there.
std::optional<std::string> runOfTheRest(const OutputFolder &output,
                                        const Launch &launch) {
  if (!launch.configured || std::ssize(launch.logs) >= launch.configured->ranks)
    return std::nullopt;
  uint64_t wanted = checksum(encode(*launch.configured));
  std::vector<Path> runs = listFolder(output.runs());
  for (const Path &folder : runs | std::views::reverse) {
    Expected<RunHistory> history = RunHistory::read(output, folder.filename());
    if (!history)
      continue;
    std::vector<std::string> owners;
    for (const Path &log : launch.logs)
      owners.push_back(OutputFolder::ownerOf(log));
    for (const auto &[writer, tap] : history->taps)
      if (tap.launch == wanted)
        owners.push_back("rank-" + std::to_string(tap.rank));
    if (std::ssize(owners) == launch.configured->ranks &&
        std::set(owners.begin(), owners.end()).size() == owners.size())
      return folder.filename();
  }
  return std::nullopt;
}

bool restarts(const Launch &launch) {
  Expected<Config> config =
      launch.configured ? parseConfig(launch.configured->config) : Error{};
  return config && config->restart;
}

/// That of its first log, so that runs sort by when they ran, and not by when
/// they were recovered.
std::string nameFor(const Launch &launch) {
  std::string name = uniqueName();
  for (const Path &log : launch.logs)
    if (std::string own = log.stem().extension(); own.size() == name.size() + 1)
      name = std::min(name, own.substr(1));
  return name;
}

Expected<std::string> runFor(const OutputFolder &output, const Launch &launch,
                             CompileWorker &compiler,
                             const std::optional<note::RunBegan> &instead) {
  if (std::optional<std::string> run = runOfTheRest(output, launch))
    return *run;
  Expected<note::RunBegan> services =
      instead ? *instead : recordedServices(launch, compiler);
  return services
             ? beginRun(output, *services, restarts(launch), nameFor(launch))
             : services.error();
}

/// Lists the logs on their way to a run, so that a kill cannot split a launch.
Path claimsOf(const OutputFolder &output, const std::string &run) {
  return output.runFolder(run) / "claims";
}

Status moveClaimedLogs(const OutputFolder &output, const std::string &run) {
  constexpr uint64_t maxClaimsBytes = 1 << 30;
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
  unlink(claims.c_str());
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
  std::string names;
  for (const Path &log : launch.logs)
    names += log.filename().native() + "\n";
  Status listed = writePrivateFile(claimsOf(output, *run), names);
  return listed ? moveClaimedLogs(output, *run) : listed;
}

} // namespace

void claimLogs(const OutputFolder &output, CompileWorker &compiler,
               const std::optional<note::RunBegan> &instead) {
  for (const Path &folder : listFolder(output.runs()))
    if (Status moved = moveClaimedLogs(output, folder.filename()); !moved)
      return report(moved.error());
  bool hasDoubts = false;
  // Oldest first, so that where launches overlap in steps, the earlier's stand.
  for (const Launch &launch : groupByLaunch(output.logs(""))) {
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
