// Shows on standard error how far a long command has come.
#pragma once

#include "runtime/support/Clock.h"

#include <cstdint>

namespace ds {

/// On a terminal it redraws one line. Elsewhere, as in a batch job's output, it
/// prints a line now and then, once the command has proved to be long.
class ProgressBar {
public:
  ProgressBar();
  void update(uint64_t doneBytes, uint64_t totalBytes);

private:
  bool isTerminal;
  bool isDrawn = false, isFinished = false;
  Instant started, nextDrawn;
};

} // namespace ds
