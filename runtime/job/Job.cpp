#include "runtime/job/Job.h"

#include "runtime/format/Report.h"
#include "runtime/format/Text.h"
#include "runtime/net/Providers.h"
#include "runtime/pipeline/Recovery.h"
#include "runtime/pipeline/ServiceRunner.h"
#include "runtime/pipeline/Services.h"
#include "runtime/stager/Schedule.h"
#include "runtime/stager/Takeover.h"
#include "runtime/stages/Preflight.h"
#include "runtime/store/FolderLock.h"

#include <algorithm>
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
                        const std::vector<Service> &writers) {
  // A stream that a service now reads is no longer stored under its own name.
  std::set<std::string> retired;
  for (const Service &service : writers)
    retired.insert(service.input);
  for (const Service &service : writers)
    retired.erase(service.key.name);
  int64_t last = -1;
  for (const Path &folder : listFolder(output.root))
    if (std::vector<int64_t> steps = output.steps(folder.filename());
        !steps.empty() && !retired.contains(folder.filename()))
      last = std::max(last, steps.back());
  if (last >= 0)
    warn(quote(output.root.native()) + " has step files already, up to step " +
         std::to_string(last) +
         "; none that is complete will be replaced. If this run writes any of "
         "them again, give it --restart, which sets them aside, or another "
         "folder");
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
    if (Status ready = ServiceRunner(compiler, {}, "").prepare(service); !ready)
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
  if (!config.restart && config.tap.method != Method::Null)
    warnOfEarlierSteps(output, writers);
  Expected<std::string> run = beginRun(output, *checked, config.restart);
  if (!run)
    return errorAt(config.outputOrigin, run.error().message);
  return Job{output,
             *run,
             std::move(*lock),
             false,
             std::move(*graph),
             nullptr,
             FolderAnchor(output, *run)};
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
  return Job{output,
             *run,
             std::move(*lock),
             /*isResumed=*/true,
             std::move(*graph),
             nullptr,
             FolderAnchor(output, *run)};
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

Expected<RunSummary> Job::finish() const {
  if (Status there = checkFolder(); !there)
    return there.error();
  guardFolder(output, run);
  CompileWorker compiler;
  RecoveryResult recovered = recoverFolder(output, compiler, {});
  if (stages)
    stages->drain();
  Expected<RunHistory> history = RunHistory::read(output, run);
  Expected<PipelineSummary> pipeline =
      history ? PipelineSummary::read(output, run) : history.error();
  if (!pipeline)
    return pipeline.error();
  RunSummary summary = summarize(output, *history);
  summary.pipeline = std::move(*pipeline);
  summary.recoveredFiles = recovered.filesWritten;
  for (const Path &log : recovered.keptLogs)
    ++(log.parent_path() == output.runFolder(run) ? summary.keptLogs
                                                  : summary.earlierLogs);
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
