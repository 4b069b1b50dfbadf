#include "tools/ds/terminal/Top.h"

#include "runtime/launch/Job.h"
#include "runtime/net/Channel.h"
#include "tools/ds/terminal/StatusText.h"
#include "tools/ds/terminal/Terminal.h"

#include <iostream>
#include <sys/signalfd.h>
#include <unistd.h>

namespace ds {
namespace {

/// Where statuses are shown, and what the user does meanwhile.
class Display {
public:
  explicit Display(FileDescriptor signals) : signals(std::move(signals)) {
    if (Terminal::isThere())
      terminal.emplace();
  }

  void show(const JobStatus &status) {
    text = renderStatus(status);
    if (status.state == JobState::Busy)
      text += '\n' + printable(status.why) + '\n';
    if (terminal)
      redraw();
    else
      std::cout << text << '\n' << std::flush;
  }

  /// Returns false if it is time to stop.
  bool waitUntil(Instant deadline) {
    do {
      bool readsKeys = terminal && terminal->readsKeys();
      // Standard output is there to tell when a pipe's reader has gone.
      pollfd interests[] = {{signals.get(), POLLIN, 0},
                            {readsKeys ? STDIN_FILENO : -1, POLLIN, 0},
                            {STDOUT_FILENO, 0, 0}};
      pollUntil(interests, deadline);
      if (!std::cout || interests[2].revents ||
          (interests[1].revents && !takeKey()) ||
          (interests[0].revents && !takeSignal()))
        return false;
    } while (Clock::now() < deadline);
    return true;
  }

private:
  void redraw() const { terminal->draw(text, "q quits"); }

  static bool takeKey() {
    char key = 0;
    return read(STDIN_FILENO, &key, 1) == 1 && key != 'q' && key != 'Q';
  }

  bool takeSignal() {
    signalfd_siginfo signal{};
    if (read(signals.get(), &signal, sizeof(signal)) < 0)
      return true;
    if (signal.ssi_signo == SIGTSTP) {
      bool hadTerminal = terminal.has_value();
      terminal.reset();
      raise(SIGSTOP);
      if (hadTerminal)
        terminal.emplace();
    } else if (signal.ssi_signo != SIGWINCH) {
      return false;
    }
    if (terminal)
      redraw();
    return true;
  }

  FileDescriptor signals;
  std::optional<Terminal> terminal;
  std::string text;
};

} // namespace

Status watchJob(const OutputFolder &output, Milliseconds interval) {
  Expected<JobStatus> status = readStatus(output);
  if (!status)
    return status.error();
  bool hadJob = status->state != JobState::Ended;
  if (hadJob) {
    blockSignal(SIGPIPE);
    Expected<FileDescriptor> signals =
        catchStopSignals({SIGQUIT, SIGTSTP, SIGWINCH});
    if (!signals)
      return signals.error();
    Display display(std::move(*signals));
    while (status->state != JobState::Ended) {
      display.show(*status);
      if (!display.waitUntil(Clock::now() + interval))
        return {};
      if (status = readStatus(output); !status)
        return status.error();
    }
  }
  // On the ordinary screen, where it stays.
  std::cout << renderStatus(*status) << std::flush;
  return hadJob ? Status() : Error{status->why};
}

} // namespace ds
