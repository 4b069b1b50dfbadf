#include "runtime/launch/Stagers.h"

#include "runtime/journal/FolderAnchor.h"
#include "runtime/mpi/Launcher.h"
#include "runtime/net/Contact.h"
#include "runtime/stager/server/Takeover.h"
#include "runtime/support/ChildProcess.h"
#include "runtime/support/Text.h"
#include "runtime/support/Warnings.h"

#include <csignal>
#include <unistd.h>

namespace ds {
namespace {

constexpr std::chrono::seconds startTimeout(120);
constexpr Milliseconds contactPollInterval(2);
constexpr std::string_view placeholder = "{stagers}";
constexpr std::string_view lostLifeline =
    "the stagers ended before the application did; a launcher must pass its "
    "standard input on to the first, which stops when that closes";

std::vector<std::string> launcherFor(const StagingConfig &config) {
  if (config.launcher.empty() && config.stagers != 1)
    return defaultLauncher(config.stagers);
  return fillIn(config.launcher,
                {{std::string(placeholder), std::to_string(config.stagers)}});
}

} // namespace

Status Stagers::launch(bool takesOver) {
  for (const std::string &word : config.staging.launcher)
    if (config.staging.stagers == onePerNode &&
        word.find(placeholder) != std::string::npos)
      return Error{"with \"per-node\", the launcher counts the stagers itself; "
                   "take {stagers} out of it"};
  std::vector<std::string> command = launcherFor(config.staging);
  hasLauncher = !command.empty();
  // A job step takes all the job's GPUs unless it is told otherwise, and the
  // application's would wait for them.
  if (hasLauncher && std::getenv("SLURM_JOB_ID"))
    command.insert(command.begin(), {"env", "SLURM_GRES=none"});
  // A launcher need not pass the environment on.
  command.insert(command.end(),
                 {installPrefix() / "bin" / "ds-stager", "--supervised", run,
                  "-c", jobVariable("DS_CONFIG"), "-o", config.output});
  if (config.staging.stagers == onePerNode)
    command.emplace_back("--per-node");
  if (!hasLauncher)
    command.emplace_back("--alone");
  if (takesOver)
    command.emplace_back("--take-over");
  // One that was killed leaves it behind.
  unlink(OutputFolder{config.output}.contact().c_str());
  Expected<FileDescriptor> socket = process.startWithLifeline(command);
  if (!socket)
    return socket.error();
  lifeline = std::move(*socket);
  return {};
}

Status Stagers::start() {
  // The user may edit the file for the next job while this one runs.
  if (Status copied = writePrivateFile(
          OutputFolder{config.output}.configCopy(run), config.file.text);
      !copied)
    return copied;
  for (uint32_t relaunches = 0;; ++relaunches) {
    if (Status launched = launch(/*takesOver=*/false); !launched)
      return launched;
    std::optional<int> status = awaitContact();
    if (!status)
      return {};
    std::string what = "the stager did not start: it ended with status " +
                       std::to_string(*status);
    if (*status < 128 || relaunches == config.staging.relaunches)
      return Error{hasLauncher && status == 0 ? std::string(lostLifeline)
                                              : what};
    warn(what + ", and is started again");
  }
}

std::optional<int> Stagers::awaitContact() {
  for (Instant began = Clock::now(); Clock::now() < began + startTimeout;
       pollUntil({}, Clock::now() + contactPollInterval)) {
    if (Expected<Contact> contact = readContact({config.output});
        contact && contact->run == run) {
      if (size_t wanted = config.staging.stagers;
          wanted > 1 && wanted != contact->stagers.size())
        warn("the launcher has started " +
             std::to_string(contact->stagers.size()) + " of " +
             std::to_string(wanted) + " stagers; give it {stagers}");
      startTime = Clock::now() - began;
      watch();
      return std::nullopt;
    }
    if (std::optional<int> status = process.poll())
      return status;
  }
  warn("the stager has not started in " + std::to_string(startTimeout.count()) +
       " s, and is ended");
  abandon();
  process.wait();
  return 1;
}

void Stagers::watch() {
  // A new one has a journal to read, and more time if the last had too little.
  Clock::duration allowance = (4 * startTime + 4 * config.tap.timeout) *
                              (1 << std::min(restarts.fruitlessRestarts(), 8U));
  watchdog.emplace(OutputFolder{config.output}, config.tap.timeout,
                   Clock::now() + allowance, [this](const std::string &why) {
                     warn(why + ", so the staging area is ended");
                     abandon();
                   });
}

void Stagers::restart() {
  if (!restarts.allowsAnother())
    return warn("it is not started again, since " +
                (config.staging.relaunches == 0
                     ? "'relaunches' is 0"
                     : plural(config.staging.relaunches, "restart") +
                           " in a row published nothing") +
                "; the ranks write logs, which are recovered at the end");
  if (Status launched = launch(/*takesOver=*/true); !launched)
    return report(launched.error());
  printDiagnostic("ds: note: the staging area is starting again");
  watch();
}

/// On a thread, since stages can take long to finish, and signals must go on
/// reaching the command.
void Stagers::beginNextRun() {
  std::promise<Status> begun;
  nextRun = begun.get_future();
  finisher = std::jthread([this, begun = std::move(begun)]() mutable {
    begun.set_value(job.beginNextRun());
    kill(getpid(), SIGCHLD);
  });
}

void Stagers::serveNextRun() {
  Status ready = nextRun.get();
  run = job.run;
  restarts = freshPolicy();
  if (ready && isKept)
    ready = start();
  if (ready)
    return;
  report(ready.error());
  unlink(job.output.relaunchMark().c_str());
}

void Stagers::reapIfEnded() {
  if (nextRun.valid() &&
      nextRun.wait_for(Milliseconds(0)) == std::future_status::ready)
    serveNextRun();
  std::optional<int> status = process.poll();
  if (!status)
    return;
  if (watchdog)
    watchdog->killSurvivors();
  watchdog.reset();
  // They have said why they ended, and new ones would write to another's
  // folder.
  if (!FolderAnchor({config.output}, run).holds())
    return;
  if (Status gone = awaitOldStagers(OutputFolder{config.output}.runFolder(run),
                                    Clock::now() + 3 * config.tap.timeout);
      !gone)
    warn(gone.error().message);
  bool wasEnded = wasAbandoned.exchange(false) || *status != 0;
  if (wasEnded)
    warn("the stager ended with status " + std::to_string(*status) +
         "; what it had not stored will be recovered from logs");
  else if (isKept && job.isRelaunched())
    beginNextRun();
  else if (hasLauncher && lifeline && !job.isRelaunched())
    warn(std::string(lostLifeline));
  if (wasEnded && isKept)
    restart();
}

void Stagers::drain() {
  isKept = false;
  if (nextRun.valid())
    serveNextRun();
  wake(/*throughLauncher=*/false);
  if (watchdog)
    watchdog->expectExit();
  lifeline = {};
}

void Stagers::wake(bool throughLauncher) {
  if (throughLauncher || !hasLauncher)
    process.signal(SIGCONT);
}

/// A launcher that was killed outright could not end its processes.
void Stagers::abandon() {
  wasAbandoned = process.isRunning();
  process.signal(hasLauncher ? SIGTERM : SIGKILL);
  wake(/*throughLauncher=*/true);
}

} // namespace ds
