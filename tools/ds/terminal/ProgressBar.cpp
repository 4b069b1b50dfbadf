#include "tools/ds/terminal/ProgressBar.h"

#include "runtime/support/Text.h"

#include <cstdio>
#include <unistd.h>

namespace ds {
namespace {

constexpr size_t barWidth = 30;
constexpr Milliseconds terminalInterval(100), lineInterval(10'000);

} // namespace

ProgressBar::ProgressBar()
    : isTerminal(isatty(STDERR_FILENO)), started(Clock::now()),
      nextDrawn(isTerminal ? started : started + lineInterval) {}

void ProgressBar::update(uint64_t doneBytes, uint64_t totalBytes) {
  Instant now = Clock::now();
  bool isLast = doneBytes >= totalBytes;
  if (isFinished || (isLast ? !isDrawn : now < nextDrawn))
    return;
  nextDrawn = now + (isTerminal ? terminalInterval : lineInterval);
  isDrawn = true;
  isFinished = isLast;

  double share =
      static_cast<double>(doneBytes) / static_cast<double>(totalBytes);
  std::string bar(static_cast<size_t>(share * barWidth), '#');
  bar.resize(barWidth, '.');
  std::string line = "[" + bar + "] " + std::to_string(int(100 * share)) +
                     " % of " + formatBytes(totalBytes);
  double seconds = secondsOf(now - started);
  if (!isLast && doneBytes > 0 && seconds >= 1)
    line += ", " + std::to_string(int64_t(seconds * (1 - share) / share) + 1) +
            " s left";
  if (isTerminal)
    line = "\r" + line + "\x1b[K";
  std::fputs((line + (isTerminal && !isLast ? "" : "\n")).c_str(), stderr);
}

} // namespace ds
