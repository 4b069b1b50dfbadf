#include "tools/ds/WatchingCommands.h"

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

} // namespace

int StatusCommand::run() const {
  Expected<JobStatus> status = readStatus({output});
  if (!status)
    return failInPlainText(status.error());
  std::cout << (json ? toLine(status->figures) + '\n' : renderStatus(*status))
            << std::flush;
  return status->state == JobState::Running ? 0
                                            : failInPlainText({status->why});
}

int TopCommand::run() const {
  if (std::isnan(seconds))
    return misuse({"--interval must be a number"});
  Status watched =
      watchJob({output}, Milliseconds(std::lround(1000 * seconds)));
  return watched ? 0 : failInPlainText(watched.error());
}

int ReportCommand::run() const {
  Path path = page.empty() ? Path(output) / "report.html" : Path(page);
  Expected<std::vector<Error>> leftOut = writeReport({output}, path, samples);
  if (!leftOut)
    return failInPlainText(leftOut.error());
  std::cout << printable(path.native()) << '\n' << std::flush;
  for (const Error &error : *leftOut)
    failInPlainText(error);
  return leftOut->empty() ? 0 : exitFailure;
}

} // namespace ds
