// An operator's source files, and the messages about them.
#pragma once

#include "runtime/model/Program.h"

#include <deque>
#include <set>

namespace ds {

struct Location {
  uint32_t file = 0;
  uint32_t offset = 0;

  auto operator<=>(const Location &) const = default;
};

struct Position {
  std::string_view path;
  unsigned line = 0;
  unsigned column = 0;
};

class Sources {
public:
  uint32_t add(SourceFile file);
  const SourceFile &file(uint32_t index) const { return files[index].source; }

  Position position(Location location) const;
  /// "file:line:column".
  std::string origin(Location location) const;
  /// The location's line, and a caret under it.
  std::string excerpt(Location location) const;

private:
  struct Entry {
    SourceFile source;
    std::vector<uint32_t> lineStarts;
  };

  std::deque<Entry> files; ///< Tokens point into these, so they never move.
};

class Diagnostics {
public:
  explicit Diagnostics(const Sources &sources) : sources(sources) {}

  void error(Location location, const std::string &message);
  /// An error after which nothing else is worth saying.
  void fatal(Location location, const std::string &message);
  /// A fatal error, "`what` than the limit of 5 `unit`s", if `amount` exceeds
  /// `most`. Returns whether it is within the limit.
  bool limit(Location location, uint64_t amount, uint64_t most,
             const char *unit, const char *what);
  void warning(Location location, const std::string &message);
  /// Adds to the last error.
  void note(Location location, const std::string &message);

  bool hasErrors() const { return errorCount > 0; }
  bool hasStopped() const { return stopped; }
  /// In the order of the source, with no last newline.
  std::string render() const;

private:
  struct Message {
    Location location;
    std::string text;
  };

  std::string format(Location location, std::string_view severity,
                     const std::string &message) const;

  const Sources &sources;
  std::vector<Message> messages;
  std::set<Location> faulted;
  uint64_t errorCount = 0;
  uint64_t warningCount = 0;
  bool stopped = false;
  bool lastWasShown = false;
};

} // namespace ds
