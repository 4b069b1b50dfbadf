#include "runtime/launch/Job.h"

#include "runtime/exec/ServiceRunner.h"
#include "runtime/exec/StepSink.h"
#include "runtime/journal/Launches.h"
#include "runtime/net/Providers.h"
#include "runtime/offline/Recovery.h"
#include "runtime/pipeline/Preflight.h"
#include "runtime/plan/Services.h"
#include "runtime/stager/planner/Schedule.h"
#include "runtime/stager/server/Takeover.h"
#include "runtime/store/FolderLock.h"
#include "runtime/store/Restart.h"
#include "runtime/store/series/SeriesWriter.h"
#include "runtime/support/Text.h"
#include "runtime/support/Warnings.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <sys/signalfd.h>
#include <unistd.h>

namespace ds {
namespace {

Status checkServiceFolder(const Path &folder) {
  std::error_code failure;
  if (!std::filesystem::exists(folder, failure))
    return {};
  if (!std::filesystem::is_directory(folder, failure))
    return Error{quote(folder.native()) +
                 " is in the way of a service's folder"};
  if (access(folder.c_str(), W_OK | X_OK) != 0)
    return systemError("write to the folder", folder);
  return {};
}

/// Which steps the application will write cannot be known yet.
void warnOfEarlierSteps(const OutputFolder &output,
                        const std::vector<Service> &writers, bool restarts) {
  // A stream that a service now reads is no longer stored under its own name.
  std::set<std::string> retired;
  for (const Service &service : writers)
    retired.insert(service.input);
  for (const Service &service : writers)
    retired.erase(service.key.name);
  int64_t last = -1;
  for (const Path &folder : listFolder(output.root))
    if (std::vector<int64_t> steps = storedSteps(output, folder.filename());
        !steps.empty() && !retired.contains(folder.filename()))
      last = std::max(last, steps.back());
  if (last >= 0 && restarts && output.runNames().empty())
    warn(quote(output.root.native()) +
         " has step files, but not the folder .ds that records their runs. So "
         "`every`, params and the count of steps of ADIOS2 or ds-lammps start "
         "afresh; when you copy an output folder, copy all of it");
  if (last >= 0 && !restarts)
    warn(quote(output.root.native()) + " has step files already, up to step " +
         std::to_string(last) +
         "; none that is complete will be replaced. If this run writes any of "
         "them again, give it --restart, which sets them aside, or another "
         "folder");
}

/// A restart reads its checkpoint from files, and goes on from what the
/// journals and ledgers say, so all must be up to date first.
void finishEarlierJobs(const OutputFolder &output, CompileWorker &compiler,
                       const Pool &pool) {
  if (uint64_t files =
          recoverFolder(output, compiler, {.onlyEnded = true}).filesWritten)
    printDiagnostic("ds: note: recovered " + plural(files, "step file") +
                    " from an earlier job's logs");
  if (Status finished = finishInterruptedStages(output, pool); !finished)
    report(finished.error());
}

/// As if the job had had one run, without what its restarts have written again.
RunHistory joinLaunches(const OutputFolder &output,
                        std::map<std::string, RunHistory> runs) {
  RunHistory all = std::move(runs.extract(std::prev(runs.end())).mapped());
  for (auto &[run, history] : runs | std::views::reverse) {
    Superseded superseded(output, run);
    std::erase_if(history.published, [&](const auto &each) {
      return superseded.contains(each.first.first, each.first.second);
    });
    all.published.merge(history.published);
    std::erase_if(history.taps,
                  [](const auto &each) { return !each.second.finalized; });
    all.taps.merge(history.taps);
    all.switches.insert(all.switches.begin(), history.switches.begin(),
                        history.switches.end());
    if (history.stager && all.stager)
      all.take(*history.stager);
  }
  return all;
}

Status checkProvider(const Config &config) {
  const StagingConfig &staging = config.staging;
  if (staging.provider.empty())
    return {};
  // A launcher may start the stagers on hosts that are unlike this one.
  bool isNeededHere = config.tap.method == Method::Staging &&
                      staging.transport != Transport::Shm &&
                      staging.launcher.empty();
  Status usable = isNeededHere ? checkProviderIsHere(staging.provider)
                               : checkProviderIsSafe(staging.provider);
  return usable ? usable
                : errorAt(staging.providerOrigin, usable.error().message);
}

} // namespace

Expected<Job> Job::begin(const Config &config) {
  if (Status usable = checkProvider(config); !usable)
    return usable.error();
  CompileWorker compiler;
  Expected<note::RunBegan> checked = checkServices(config, compiler);
  if (!checked)
    return checked.error();
  for (const Service &service : checked->services)
    if (Status ready = ServiceRunner(compiler).prepare(service); !ready)
      return ready.error();

  if (Expected<PullScheduler> scheduler = makeScheduler(config, compiler);
      !scheduler)
    return scheduler.error();

  Expected<Graph> graph = Graph::of(*checked);
  if (Status usable =
          graph ? checkStages(*graph, config.output) : graph.error();
      !usable)
    return usable.error();
  std::vector<Service> writers = checked->services;
  for (const Stage &stage : graph->stages)
    writers.push_back(stage.service);

  OutputFolder output{config.output};
  Expected<FileDescriptor> lock = lockOutputFolder(output);
  if (!lock)
    return errorAt(config.outputOrigin, lock.error().message);
  for (const Service &service : writers)
    if (Status usable = checkServiceFolder(output.root / service.key.name);
        !usable)
      return errorAt(config.outputOrigin, usable.error().message);
  if (config.tap.method != Method::Null) {
    finishEarlierJobs(output, compiler, graph->pool);
    warnOfEarlierSteps(output, writers, config.restart);
  }
  Expected<std::string> run = beginRun(output, *checked, config.restart);
  if (!run)
    return errorAt(config.outputOrigin, run.error().message);
  checked->job = *run;
  return Job{.output = output,
             .run = *run,
             .lock = std::move(*lock),
             .graph = std::move(*graph),
             .services = std::move(*checked),
             .anchor = FolderAnchor(output, *run)};
}

std::optional<Job> Job::resume(const Config &config) {
  OutputFolder output{config.output};
  std::optional<std::string> run = findOrphanedRun(output);
  Expected<FileDescriptor> lock = run ? lockOutputFolder(output) : Error{};
  Expected<RunHistory> history =
      lock ? RunHistory::read(output, *run) : Error{};
  Expected<Graph> graph = history ? Graph::of(history->began) : Error{};
  if (!graph)
    return std::nullopt;
  printDiagnostic("ds: note: ranks are still writing to " +
                  quote(output.root.native()) +
                  ", so their run goes on, with the services that it had");
  return Job{.output = output,
             .run = *run,
             .lock = std::move(*lock),
             .isResumed = true,
             .graph = std::move(*graph),
             .services = std::move(history->began),
             .anchor = FolderAnchor(output, *run)};
}

Status Job::startStages() {
  auto started = Supervisor::start({output, run}, graph);
  if (!started)
    return started.error();
  stages = std::move(*started);
  return {};
}

Status Job::checkFolder() const {
  if (!anchor || anchor->holds())
    return {};
  Expected<OutputFolder> home = anchor->follow();
  if (!home)
    return Error{anchor->describeLoss() + "; and " + home.error().message};
  return Error{anchor->describeLoss() +
               ". The job's further steps go to logs; once it has ended, run "
               "`ds recover " +
               home->root.native() + "`"};
}

bool Job::isRelaunched() const {
  return access(output.relaunchMark().c_str(), F_OK) == 0;
}

Expected<std::vector<Path>> Job::finishRuns(bool onlyEnded) {
  if (Status there = checkFolder(); !there)
    return there.error();
  guardFolder(output, run);
  CompileWorker compiler;
  // This run's stages need its files, which a later launch's may supersede.
  recoveredFiles +=
      recoverFolder(output, compiler, {.onlyEnded = onlyEnded, .lastRun = run})
          .filesWritten;
  if (stages)
    std::exchange(stages, nullptr)->drain();
  for (std::string done = run;;) {
    std::vector<std::string> runs = output.runNames();
    auto next = std::ranges::upper_bound(runs, done);
    if (next != runs.end())
      done = *next;
    RecoveryResult result =
        recoverFolder(output, compiler,
                      {.claims = false,
                       .onlyEnded = onlyEnded,
                       .lastRun = done,
                       .job = next == runs.end() ? services.job : ""});
    recoveredFiles += result.filesWritten;
    if (Status finished = finishInterruptedStages(output, graph.pool, done);
        !finished)
      report(finished.error());
    if (next == runs.end())
      return result.keptLogs;
  }
}

Status Job::beginNextRun() {
  if (auto finished = finishRuns(/*onlyEnded=*/true); !finished)
    return finished.error();
  Expected<std::string> next =
      beginRun(output, services, isRestart(output, run));
  if (!next)
    return next.error();
  run = std::move(*next);
  anchor.emplace(output, run);
  isResumed = false;
  return startStages();
}

Expected<RunSummary> Job::finish() {
  if (checkFolder())
    unlink(output.relaunchMark().c_str());
  Expected<std::vector<Path>> kept = finishRuns(/*onlyEnded=*/false);
  if (!kept)
    return kept.error();
  bool windowsAreStored = closeWindows(output);
  std::map<std::string, RunHistory> runs;
  PipelineSummary pipeline;
  for (const std::string &name : output.runNames()) {
    // A launch's own run may be named for a moment just before the job's.
    if (name.substr(0, name.find('-')) <
            services.job.substr(0, services.job.find('-')) ||
        (services.job.empty() && name != run))
      continue;
    Expected<RunHistory> history = RunHistory::read(output, name);
    if (name != run && (!history || history->began.job != services.job))
      continue;
    Expected<PipelineSummary> own =
        history ? PipelineSummary::read(output, name) : history.error();
    if (!own)
      return own.error();
    if (!own->stages.empty()) {
      own->addEarlier(pipeline);
      pipeline = std::move(*own);
    }
    runs.emplace(name, std::move(*history));
  }
  if (!runs.contains(run))
    return RunHistory::read(output, run).error();
  const std::vector<Path> &logs = *kept;
  uint64_t ownLogs = std::ranges::count_if(logs, [&](const Path &log) {
    return runs.contains(log.parent_path().filename());
  });
  for (const Launch &launch : groupByLaunch(output.logs("")))
    if (launch.configured && launch.configured->job == services.job)
      ownLogs += launch.logs.size();
  Status gathered = gatherAllSeries(output);
  std::string firstRun = runs.begin()->first;
  RunSummary summary = summarize(output, joinLaunches(output, std::move(runs)));
  for (const auto &[name, service] : summary.services)
    summary.addSeries(name, firstRun);
  for (const StageSummary &stage : pipeline.stages)
    summary.addSeries(stage.name, firstRun);
  if (!gathered && !summary.whole())
    report(gathered.error());
  summary.pipeline = std::move(pipeline);
  summary.recoveredFiles = recoveredFiles;
  summary.keptLogs = ownLogs;
  summary.windowsAreStored = windowsAreStored;
  summary.earlierLogs = logs.size() - std::min<uint64_t>(logs.size(), ownLogs);
  return summary;
}

Expected<FileDescriptor> catchStopSignals(std::initializer_list<int> also) {
  sigset_t signals;
  sigemptyset(&signals);
  for (int number : {SIGINT, SIGTERM, SIGHUP}) {
    // Under nohup, say, it is meant to be ignored.
    struct sigaction action{};
    if (sigaction(number, nullptr, &action) == 0 &&
        action.sa_handler != SIG_IGN)
      sigaddset(&signals, number);
  }
  for (int number : also)
    sigaddset(&signals, number);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  FileDescriptor reader(signalfd(-1, &signals, SFD_CLOEXEC));
  if (!reader)
    return systemError("catch signals");
  return reader;
}

} // namespace ds
