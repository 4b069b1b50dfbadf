#include "runtime/job/Launch.h"

#include "runtime/format/Report.h"
#include "runtime/job/Job.h"
#include "runtime/net/Channel.h"
#include "runtime/pipeline/Process.h"

#include <iostream>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

namespace ds {
namespace {

constexpr std::chrono::seconds stagerStartTimeout(60);

/// Open MPI forwards only variables with its own prefix to other nodes.
void exportToRanks(const std::string &name, const std::string &value) {
  for (const std::string &spelling : {name, "OMPI_" + name})
    setenv(spelling.c_str(), value.c_str(), /*overwrite=*/1);
}

/// A ds-stager that drains and exits when its lifeline closes, as it does even
/// if this process is killed.
class StagerProcess {
public:
  Status start(const std::string &run) {
    auto ends = makeSocketPair();
    if (!ends)
      return ends.error();
    Expected<pid_t> child =
        spawn({installPrefix() / "bin" / "ds-stager", "--supervised", run},
              {.input = ends->second.get(), .ownProcessGroup = true});
    if (!child)
      return child.error();
    process = *child;
    lifeline = std::move(ends->first);
    ends->second = {};

    pollfd listening{lifeline.get(), POLLIN, 0};
    pollUntil({&listening, 1}, Clock::now() + stagerStartTimeout);
    if (char ready = 0; read(lifeline.get(), &ready, 1) == 1)
      return {};
    kill(process, SIGKILL);
    awaitExit(std::exchange(process, 0));
    return Error{"the stager did not start"};
  }

  void reapIfEnded() {
    int status = 0;
    if (process == 0 || waitpid(process, &status, WNOHANG) != process)
      return;
    process = 0;
    if (shellStatus(status) != 0)
      warn("the stager ended with status " +
           std::to_string(shellStatus(status)) +
           "; what it had not stored will be recovered from logs");
  }

  void drain() {
    lifeline = {};
    if (process != 0)
      kill(process, SIGCONT);
  }
  /// Only the blocks of ranks that never flushed are lost by this.
  void abandon() const {
    if (process != 0)
      kill(process, SIGKILL);
  }
  bool running() const { return process != 0; }

private:
  pid_t process = 0;
  FileDescriptor lifeline;
};

signalfd_siginfo nextSignal(const FileDescriptor &signals) {
  signalfd_siginfo signal{};
  while (read(signals.get(), &signal, sizeof(signal)) < 0 && errno == EINTR) {
  }
  return signal;
}

/// Runs the command to its end, and returns its status as a shell would.
int supervise(const std::vector<std::string> &command,
              const FileDescriptor &signals, StagerProcess &stager) {
  Expected<pid_t> child = spawn(command, {});
  if (!child) {
    int status = errno == ENOENT ? 127 : 126;
    report(child.error());
    return status;
  }
  int status = 0;
  while (waitpid(*child, &status, WNOHANG) == 0) {
    signalfd_siginfo signal = nextSignal(signals);
    if (signal.ssi_signo == SIGCHLD)
      stager.reapIfEnded();
    // The terminal has already sent its signals to the command.
    else if (signal.ssi_code != SI_KERNEL)
      kill(*child, static_cast<int>(signal.ssi_signo));
  }
  return shellStatus(status);
}

void awaitDrain(StagerProcess &stager, const FileDescriptor &signals) {
  stager.drain();
  bool asked = false;
  for (stager.reapIfEnded(); stager.running(); stager.reapIfEnded()) {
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
                     const std::vector<std::string> &command) {
  // If it was inherited as ignored, no child could be waited for.
  std::signal(SIGCHLD, SIG_DFL);
  // A reader of our output that has gone must not cost the job its recovery.
  blockSignal(SIGPIPE);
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
  StagerProcess stager;
  if (config.tap.method == Method::Staging)
    if (Status started = stager.start(job->run); !started)
      return started.error();
  int status = supervise(command, *signals, stager);
  awaitDrain(stager, *signals);
  // Recovery is safe to interrupt.
  sigprocmask(SIG_SETMASK, &before, nullptr);
  if (config.tap.method == Method::Null)
    return status;

  Expected<RunSummary> summary = job->finish();
  if (summary)
    std::cout << summary->render() << std::flush;
  else
    report(summary.error());
  return status != 0 ? status : !(summary && summary->whole());
}

} // namespace ds
