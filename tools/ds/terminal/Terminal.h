// The terminal's alternate screen, for as long as this lives.
#pragma once

#include <optional>
#include <string>
#include <termios.h>

namespace ds {

class Terminal {
public:
  /// Whether standard output is a terminal that can be redrawn.
  static bool isThere();

  Terminal();
  Terminal(const Terminal &) = delete;
  Terminal &operator=(const Terminal &) = delete;
  ~Terminal();

  /// Whether keys come from standard input, one at a time and unseen.
  bool readsKeys() const { return before.has_value(); }
  /// Replaces the screen with as much of `lines` as fits, and `footer`.
  void draw(const std::string &lines, const std::string &footer) const;

private:
  std::optional<termios> before;
};

} // namespace ds
