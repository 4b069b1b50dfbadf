#include "tools/ds/terminal/Terminal.h"

#include <iostream>
#include <sstream>
#include <sys/ioctl.h>
#include <unistd.h>

namespace ds {
namespace {

/// The alternate screen, no cursor and no wrapping; and back.
constexpr const char *enter = "\033[?1049h\033[?25l\033[?7l";
constexpr const char *leave = "\033[?7h\033[?25h\033[?1049l";
constexpr const char *home = "\033[H", *clearLine = "\033[2K",
                     *clearBelow = "\033[J";

} // namespace

bool Terminal::isThere() {
  const char *kind = std::getenv("TERM");
  return isatty(STDOUT_FILENO) && !(kind && std::string_view(kind) == "dumb");
}

Terminal::Terminal() {
  if (termios mode{}; tcgetattr(STDIN_FILENO, &mode) == 0) {
    before = mode;
    mode.c_lflag &= ~(ICANON | ECHO);
    mode.c_cc[VMIN] = 1;
    mode.c_cc[VTIME] = 0;
    tcsetattr(STDIN_FILENO, TCSANOW, &mode);
  }
  std::cout << enter << std::flush;
}

Terminal::~Terminal() {
  std::cout << leave << std::flush;
  if (before)
    tcsetattr(STDIN_FILENO, TCSANOW, &*before);
}

void Terminal::draw(const std::string &lines, const std::string &footer) const {
  winsize size{};
  bool hasSize = ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row;
  int room = (hasSize ? size.ws_row : 24) - 1;
  std::string screen = home, line;
  std::istringstream rest(lines + '\n');
  for (; room > 0 && std::getline(rest, line); --room)
    screen += clearLine + line + "\r\n";
  std::cout << screen + clearBelow + footer << std::flush;
}

} // namespace ds
