// The commands that show what a job is doing, or has done.

#include "tools/ds/Commands.h"
#include "tools/ds/report/Page.h"
#include "tools/ds/terminal/StatusText.h"
#include "tools/ds/terminal/Top.h"

#include <cmath>
#include <iostream>

namespace ds {
namespace {

int failInPlainText(const Error &error) {
  return fail({printable(error.message)});
}

struct StatusCommand {
  std::string output;
  bool json = false;

  void addOptions(CLI::App &app) {
    addRunningJob(app, output);
    app.add_flag("--json", json, "Print all that is known, as JSON");
  }

  int run() const {
    Expected<JobStatus> status = readStatus({output});
    if (!status)
      return failInPlainText(status.error());
    std::cout << (json ? toLine(status->figures) + '\n' : renderStatus(*status))
              << std::flush;
    return status->state == JobState::Running ? 0
                                              : failInPlainText({status->why});
  }
};

struct TopCommand {
  std::string output;
  double seconds = 1;

  void addOptions(CLI::App &app) {
    addRunningJob(app, output);
    addOption(app, "--interval SECONDS", seconds,
              "The time between looks, if not 1")
        ->check(CLI::Range(0.1, 3600.0).description(""));
  }

  int run() const {
    if (std::isnan(seconds))
      return misuse({"--interval must be a number"});
    Status watched =
        watchJob({output}, Milliseconds(std::lround(1000 * seconds)));
    return watched ? 0 : failInPlainText(watched.error());
  }
};

struct ReportCommand {
  std::string output, page;
  uint32_t samples = 400;

  void addOptions(CLI::App &app) {
    addOutputFolder(app, output);
    addOption(app, "-o,--output FILE", page,
              "The page, if not OUT/report.html");
    addOption(app, "--samples N", samples,
              "Draw features from N of each service's steps, if not 400")
        ->check(CLI::Range(2, INT32_MAX).description(""));
  }

  int run() const {
    Path path = page.empty() ? Path(output) / "report.html" : Path(page);
    Expected<std::vector<Error>> leftOut = writeReport({output}, path, samples);
    if (!leftOut)
      return failInPlainText(leftOut.error());
    std::cout << printable(path.native()) << '\n' << std::flush;
    for (const Error &error : *leftOut)
      failInPlainText(error);
    return leftOut->empty() ? 0 : exitFailure;
  }
};

} // namespace

void addWatchingCommands(Commands &commands) {
  commands.add(
      StatusCommand(), "status", "Show what a running job's services are doing",
      {"ds status out", "ds status out --json | jq '.services[].steps'"});
  commands.add(TopCommand(), "top", "Show the same, live",
               {"ds top out --interval 5"});
  commands.add(ReportCommand(), "report",
               "Write one HTML page about an output folder",
               {"ds report out -o run.html"});
}

} // namespace ds
