#include "runtime/offline/Recovery.h"

#include "runtime/exec/StepSink.h"
#include "runtime/journal/Log.h"
#include "runtime/journal/Rescue.h"
#include "runtime/journal/WindowPieces.h"
#include "runtime/offline/OrphanLogs.h"
#include "runtime/offline/RunRecovery.h"
#include "runtime/plan/Lineage.h"
#include "runtime/store/Restart.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Warnings.h"

#include <algorithm>
#include <unistd.h>

namespace ds {
namespace {

std::vector<std::string> runsWithLogs(const OutputFolder &output,
                                      const RecoveryOptions &options,
                                      const Communicator &comm) {
  std::vector<std::string> runs;
  if (comm.isLead())
    for (const std::string &run : output.runNames())
      if (std::vector<Path> logs = output.logs(run);
          !logs.empty() &&
          (options.lastRun.empty() || run <= options.lastRun) &&
          !(options.onlyEnded && std::ranges::any_of(logs, isBeingWritten)))
        runs.push_back(run);
  return comm.fromLead(runs);
}

} // namespace

RecoveryResult recoverFolder(const OutputFolder &output,
                             CompileWorker &compiler,
                             const RecoveryOptions &options,
                             const Communicator &comm) {
  std::vector<Path> unlinked;
  if (comm.isLead()) {
    unlinked = linkRescuedLogs(output);
    awaitLeases(output.allLogs());
    // A stager that was killed leaves its contact file behind.
    unlink(output.contact().c_str());
    if (options.claims)
      claimLogs(output, compiler, options.corrected, options.onlyEnded);
    if (Status finished = finishSettingAside(output); !finished)
      report(finished.error());
  }
  std::vector<std::string> runs = runsWithLogs(output, options, comm);
  if (options.restart && comm.isLead() && !runs.empty())
    if (Status marked = markAsRestart(output, runs.back()); !marked)
      report(marked.error());
  auto readHistory = [&](const std::string &run) {
    return agreed(comm, RunHistory::read(output, run, options.corrected));
  };
  RecoveryResult result;
  std::map<std::string, Superseded> known;
  for (const std::string &run : runs) {
    Expected<RunHistory> history = readHistory(run);
    if (!history) {
      if (comm.isLead())
        report(history.error());
    } else if (options.retry || !history->recovered) {
      known.emplace(run, Superseded(output, run));
      result.filesWritten +=
          recoverRun(output, std::move(*history), compiler, options, comm);
    }
  }
  for (const std::string &run : output.runNames())
    if (comm.isLead() && (options.lastRun.empty() || run <= options.lastRun))
      if (Status done = supersedeIdleServices(output, run); !done)
        report(done.error());
  // A restart may have superseded what an earlier run's logs were kept for.
  for (const std::string &run : runsWithLogs(output, options, comm)) {
    Superseded now(output, run);
    bool isFollowed =
        (options.job.empty() ? known.contains(run) && run != runs.back()
                             : run >= options.job) &&
        run != output.runNames().back();
    if (comm.fromLead(!isFollowed && (now.empty() || (known.contains(run) &&
                                                      known.at(run) == now))))
      continue;
    if (Expected<RunHistory> history = readHistory(run))
      recoverRun(output, std::move(*history), compiler,
                 {.corrected = options.corrected}, comm);
  }
  if (comm.isLead() && !options.onlyEnded && options.lastRun.empty() &&
      !closeWindows(output))
    unlinked.push_back(windowsFolder(output));
  result.keptLogs = output.allLogs();
  appendAll(result.keptLogs, unlinked);
  return result;
}

} // namespace ds
