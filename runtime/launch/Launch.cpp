#include "runtime/launch/Launch.h"

#include "runtime/launch/FailureWatch.h"
#include "runtime/launch/Job.h"
#include "runtime/launch/Stagers.h"
#include "runtime/mpi/Presence.h"
#include "runtime/net/Channel.h"
#include "runtime/support/ChildProcess.h"
#include "runtime/support/Warnings.h"

#include <iostream>
#include <sys/signalfd.h>
#include <unistd.h>

namespace ds {
namespace {

constexpr Milliseconds lookAroundInterval(200);

/// Open MPI forwards only variables with its own prefix to other nodes.
void exportToRanks(const std::string &name, const std::string &value) {
  for (const std::string &spelling : {name, "OMPI_" + name})
    setenv(spelling.c_str(), value.c_str(), /*overwrite=*/1);
}

signalfd_siginfo nextSignal(const FileDescriptor &signals) {
  signalfd_siginfo signal{};
  while (read(signals.get(), &signal, sizeof(signal)) < 0 && errno == EINTR) {
  }
  return signal;
}

/// Runs the command to its end, and returns its status as a shell would. If
/// `lookAround` fails, the command is asked to end, and the status is 1.
int supervise(const std::vector<std::string> &command,
              const FileDescriptor &signals, Stagers &stager,
              const std::function<Status()> &lookAround, bool &wasInterrupted) {
  ChildProcess child;
  if (Status started = child.start(command, {}); !started) {
    int status = errno == ENOENT ? 127 : 126;
    report(started.error());
    return status;
  }
  bool isSound = true;
  while (!child.hasEnded()) {
    pollfd interest{signals.get(), POLLIN, 0};
    pollUntil({&interest, 1}, Clock::now() + lookAroundInterval);
    if (Status found = isSound ? lookAround() : Status(); !found) {
      isSound = false;
      report(found.error());
      child.signal(SIGTERM);
    }
    if (interest.revents == 0)
      continue;
    signalfd_siginfo signal = nextSignal(signals);
    if (signal.ssi_signo == SIGCHLD) {
      stager.reapIfEnded();
      continue;
    }
    wasInterrupted |= signal.ssi_signo == SIGINT;
    // A launcher that gets the same signal ends its stagers.
    if (signal.ssi_signo == SIGTERM)
      stager.keepNoLonger();
    // The terminal has already sent its signals to the command.
    if (signal.ssi_code != SI_KERNEL)
      child.signal(static_cast<int>(signal.ssi_signo));
  }
  int status = child.wait();
  return isSound ? status : 1;
}

void awaitDrain(Stagers &stager, const FileDescriptor &signals,
                Milliseconds patience, bool asked) {
  stager.drain();
  bool isOverdue = false;
  Instant wakeAt = Clock::now() + patience;
  for (stager.reapIfEnded(); stager.running(); stager.reapIfEnded()) {
    pollfd interest{signals.get(), POLLIN, 0};
    pollUntil({&interest, 1}, wakeAt);
    if (Clock::now() >= wakeAt) {
      wakeAt = Clock::now() + patience;
      stager.wake(/*throughLauncher=*/true);
      if (!std::exchange(isOverdue, true))
        printDiagnostic(
            std::string("ds: waiting for the staging area to finish; signal ") +
            (asked ? "again" : "twice") + " to stop it");
    }
    if (interest.revents == 0)
      continue;
    if (nextSignal(signals).ssi_signo == SIGCHLD)
      continue;
    if (std::exchange(asked, true))
      stager.abandon();
    else
      printDiagnostic(
          "ds: the stager is storing what it has; signal again to stop it");
  }
}

} // namespace

Expected<int> runJob(const Config &config,
                     const std::vector<std::string> &command,
                     JobOptions options) {
  // If it was inherited as ignored, no child could be waited for.
  std::signal(SIGCHLD, SIG_DFL);
  // A reader of our output that has gone must not cost the job its recovery.
  blockSignal(SIGPIPE);
  if (!hasMpi && config.tap.method == Method::Staging &&
      config.staging.stagers != 1)
    return Error{"more than one stager " + needsMpi()};
  Expected<Job> job = Job::begin(config);
  if (!job)
    return job.error();
  // An empty file, so that ranks do not pick up a ds.toml that we did not.
  exportToRanks("DS_CONFIG",
                config.file.path.empty() ? "/dev/null" : config.file.path);
  exportToRanks("DS_OUTPUT", config.output);
  exportToRanks("DS_RUN", job->run);

  sigset_t before;
  sigprocmask(SIG_BLOCK, nullptr, &before);
  Expected<FileDescriptor> signals = catchStopSignals({SIGCHLD});
  if (!signals)
    return signals.error();
  if (config.tap.method != Method::Null)
    if (Status started = job->startStages(); !started)
      return started.error();
  Stagers stager(config, *job);
  if (config.tap.method == Method::Staging)
    if (Status started = stager.start(); !started)
      return started.error();
  bool wasInterrupted = false;
  std::string watchedRun;
  std::optional<FailureWatch> failures;
  bool isInPlace = true;
  auto lookAround = [&]() -> Status {
    if (stager.isBetweenRuns())
      return {};
    if (std::exchange(watchedRun, job->run) != job->run)
      failures.emplace(StageFolder{job->output, job->run});
    if (Status there = isInPlace ? job->checkFolder() : Status(); !there) {
      isInPlace = false;
      report(there.error());
      if (options.isStrict)
        return Error{"--strict stops the job"};
    }
    if (Status sound = options.isStrict ? failures->check() : Status(); !sound)
      return Error{sound.error().message + ", so --strict stops the job"};
    return {};
  };
  int status = supervise(command, *signals, stager, lookAround, wasInterrupted);
  awaitDrain(stager, *signals, config.tap.timeout, wasInterrupted);
  // Recovery is safe to interrupt.
  sigprocmask(SIG_SETMASK, &before, nullptr);
  if (config.tap.method == Method::Null)
    return status;

  Expected<RunSummary> summary = job->finish();
  if (summary)
    std::cout << summary->render(options.isVerbose) << std::flush;
  else
    report(summary.error());
  return status != 0 ? status : !(summary && summary->whole());
}

} // namespace ds
