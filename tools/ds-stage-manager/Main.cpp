// Runs a run's stages. `ds run` and `ds recover` start it, and are at the other
// end of its standard input.
#include "runtime/pipeline/Manager.h"
#include "runtime/support/ChildProcess.h"
#include "runtime/support/Warnings.h"
#include "tools/ExitStatus.h"

#include <csignal>
#include <unistd.h>

using namespace ds;

int main(int argc, char **argv) {
  if (argc != 3) {
    printDiagnostic("usage: ds-stage-manager OUT RUN");
    return exitUsage;
  }
  // A batch system's SIGTERM reaches the ranks too, which may have a last step
  // to write; `ds run` says when they are done.
  for (int number : {SIGPIPE, SIGXFSZ, SIGTTOU, SIGTERM})
    blockSignal(number);
  Status managed = manageStages({{argv[1]}, argv[2]}, STDIN_FILENO);
  if (!managed)
    report(managed.error());
  return managed ? 0 : exitFailure;
}
