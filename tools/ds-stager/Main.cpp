#include "runtime/format/Report.h"
#include "runtime/job/Job.h"
#include "runtime/stager/Server.h"
#include "tools/CommandLine.h"

#include <sys/resource.h>
#include <sys/socket.h>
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

/// Under `ds run`, which has begun the run and is at the other end of stdin.
Expected<int> runSupervised(const Config &config, const std::string &run) {
  // A batch system's SIGTERM reaches the ranks too, which may have a last step
  // to write; `ds run` says when they are done.
  Expected<FileDescriptor> ignored = catchStopSignals({SIGTTOU});
  Status served =
      serve(config,
            {.run = run, .stopDescriptors = {STDIN_FILENO}, .onListening = [] {
               send(STDIN_FILENO, "!", 1, MSG_NOSIGNAL);
             }});
  return served ? Expected<int>(0) : served.error();
}

Expected<int> runAlone(const Config &config) {
  Expected<Job> job = Job::begin(config);
  Expected<FileDescriptor> signals = job ? catchStopSignals() : job.error();
  if (!signals)
    return signals.error();
  Status served = serve(config, {.run = job->run,
                                 .stopDescriptors = {signals->get()},
                                 .stopWhenRanksLeave = true});
  Expected<RunSummary> summary = served ? job->finish() : served.error();
  if (!summary)
    return summary.error();
  std::cout << summary->render();
  return summary->whole() ? 0 : exitFailure;
}

} // namespace

int main(int argc, char **argv) {
  CLI::App app(
      "A stager. It stops on SIGTERM, or when every rank has come and gone.",
      "ds-stager");
  std::string configPath, output, run;
  addConfigOptions(app, configPath, output);
  app.add_option("--supervised", run)->group("");
  if (std::optional<int> status = parseCommandLine(app, argc, argv))
    return *status;

  blockSignal(SIGXFSZ);
  blockSignal(SIGPIPE);
  allowManyDescriptors();
  Expected<Config> config = loadConfig(configPath, output);
  Expected<int> status = !config       ? config.error()
                         : run.empty() ? runAlone(*config)
                                       : runSupervised(*config, run);
  if (status)
    return *status;
  printDiagnostic(status.error().render("ds-stager"));
  return exitFailure;
}
