// Does one stage's steps. Its manager is at the other end of its standard input
// and output.
#include "runtime/pipeline/worker/Worker.h"
#include "runtime/support/ChildProcess.h"
#include "runtime/support/Warnings.h"
#include "tools/ExitStatus.h"

#include <csignal>

using namespace ds;

int main(int argc, char **argv) {
  for (int number : {SIGPIPE, SIGXFSZ, SIGTTOU})
    blockSignal(number);
  Status worked = work(argc > 1 ? std::strtoul(argv[1], nullptr, 10) : 1);
  if (!worked)
    report(worked.error());
  return worked ? 0 : exitFailure;
}
