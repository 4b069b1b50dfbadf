#include "runtime/launch/Job.h"
#include "runtime/stager/server/Server.h"
#include "runtime/support/Warnings.h"
#include "tools/CommandLine.h"

#include <sys/resource.h>
#include <unistd.h>

using namespace ds;

namespace {

/// Each tap takes a socket and a memfd.
void allowManyDescriptors() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
  }
}

/// Under `ds run`, which has begun the run and is at the other end of the
/// lead's stdin.
Expected<int> runSupervised(const Config &config, const std::string &run,
                            bool takesOver, const Communicator &comm) {
  // A batch system's SIGTERM reaches the ranks too, which may have a last step
  // to write; `ds run` says when they are done.
  Expected<FileDescriptor> ignored = catchStopSignals({SIGTTOU});
  ServerOptions options{.run = run, .takesOver = takesOver};
  if (comm.isLead())
    options.stopDescriptors = {STDIN_FILENO};
  Status served = serve(config, options, comm);
  return served ? Expected<int>(0) : served.error();
}

Expected<int> runAlone(const Config &config, const Communicator &comm) {
  std::optional<Job> resumed = comm.isLead() ? Job::resume(config) : Job();
  Expected<Job> job = resumed ? std::move(*resumed) : Job::begin(config);
  Expected<FileDescriptor> signals = job ? catchStopSignals() : job.error();
  if (Status ready = comm.agree(signals ? job->startStages() : signals.error());
      !ready)
    return ready.error();
  Status served;
  for (bool goesOn = true; served && goesOn;) {
    served = serve(config,
                   {.run = comm.fromLead(job->run),
                    .stopDescriptors = {signals->get()},
                    .stopWhenRanksLeave = true,
                    .takesOver = comm.fromLead(job->isResumed)},
                   comm);
    // After a signal, which is still there to be read, the next ends at once.
    goesOn = served && comm.fromLead(comm.isLead() && job->isRelaunched());
    if (goesOn)
      served = comm.agree(comm.isLead() ? job->beginNextRun() : Status());
  }
  if (served && !comm.isLead())
    return 0;
  Expected<RunSummary> summary = served ? job->finish() : served.error();
  if (!summary)
    return summary.error();
  std::cout << summary->render();
  return summary->whole() ? 0 : exitFailure;
}

/// Threads that MPI starts must not be the ones to get its signals.
Communicator joinCommunicator(const std::vector<std::string> &words) {
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  std::shared_ptr<sigset_t> restore(&before, [](const sigset_t *mask) {
    pthread_sigmask(SIG_SETMASK, mask, nullptr);
  });
  return Communicator(words);
}

} // namespace

int main(int argc, char **argv) {
  CLI::App app(
      "A stager; under mpirun or srun, several that work as one. It stops on "
      "SIGTERM, or when every rank has come and gone.",
      "ds-stager");
  app.footer(
      "Examples:\n  ds-stager -c ds.toml &\n  srun -N 2 ds-stager -o out &");
  std::string configPath, output, run;
  bool perNode = false, restart = false, takesOver = false;
  addConfigOptions(app, configPath, output);
  app.add_flag("--per-node", perNode,
               "Serve the ranks on this node, from one pinned core");
  addRestartFlag(app, restart);
  app.add_option("--supervised", run)->group("");
  app.add_flag("--take-over", takesOver)->group("");
  bool isAlone = false;
  app.add_flag("--alone", isAlone)->group("");
  if (std::optional<int> status = parseCommandLine(app, argc, argv))
    return *status;

  blockSignal(SIGXFSZ);
  blockSignal(SIGPIPE);
  allowManyDescriptors();
  Communicator comm =
      isAlone ? Communicator() : joinCommunicator({argv + 1, argv + argc});
  Expected<Config> config =
      loadConfig(configPath, output,
                 run.empty() ? Path() : OutputFolder{output}.configCopy(run));
  Status loaded = comm.agree(config ? Status() : config.error());
  if (loaded && perNode)
    config->staging.stagers = onePerNode;
  if (loaded && restart)
    config->restart = true;
  Expected<int> status = !loaded ? loaded.error()
                         : run.empty()
                             ? runAlone(*config, comm)
                             : runSupervised(*config, run, takesOver, comm);
  if (status)
    return *status;
  if (comm.isLead())
    printDiagnostic(status.error().render("ds-stager"));
  return exitFailure;
}
