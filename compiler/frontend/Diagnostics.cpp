#include "compiler/frontend/Diagnostics.h"

#include "compiler/frontend/Limits.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {

uint32_t Sources::add(SourceFile file) {
  Entry &entry = files.emplace_back(Entry{std::move(file), {0}});
  std::string &text = entry.source.text;
  if (text.starts_with("\xEF\xBB\xBF"))
    text.erase(0, 3);
  // From here on every line ends in "\n" alone, the last one too.
  size_t length = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\r' && text[i + 1] == '\n')
      continue;
    text[length++] = text[i] == '\r' ? '\n' : text[i];
    if (text[length - 1] == '\n')
      entry.lineStarts.push_back(length);
  }
  text.resize(length);
  if (!text.ends_with('\n'))
    text += '\n';
  return files.size() - 1;
}

Position Sources::position(Location location) const {
  const Entry &entry = files[location.file];
  auto next = std::ranges::upper_bound(entry.lineStarts, location.offset);
  return {entry.source.path, unsigned(next - entry.lineStarts.begin()),
          location.offset - next[-1] + 1};
}

std::string Sources::origin(Location location) const {
  Position at = position(location);
  return std::string(at.path) + ":" + std::to_string(at.line) + ":" +
         std::to_string(at.column);
}

std::string Sources::excerpt(Location location) const {
  constexpr size_t reachBytes = 100;
  std::string_view text = file(location.file).text;
  size_t before = std::min<size_t>(position(location).column - 1, reachBytes);
  text = text.substr(location.offset - before, before + reachBytes);
  text = text.substr(0, text.find('\n'));

  std::u32string line = decodeUtf8(text);
  for (char32_t &c : line)
    if (c == U'\uFFFD' || (c != '\t' && (c < ' ' || c == 0x7F)))
      c = '?';
  std::string caret;
  for (char32_t c : decodeUtf8(text.substr(0, before)))
    caret += c == '\t' ? '\t' : ' ';
  return encodeUtf8(line) + "\n" + caret + "^";
}

std::string Diagnostics::format(Location location, std::string_view severity,
                                const std::string &message) const {
  return sources.origin(location) + ": " + std::string(severity) + ": " +
         message + "\n" + sources.excerpt(location);
}

void Diagnostics::error(Location location, const std::string &message) {
  // A second error at one place is an echo of the first.
  lastWasShown = !stopped && faulted.insert(location).second;
  if (!lastWasShown)
    return;
  stopped = ++errorCount > limits::errors;
  messages.push_back(
      {location, format(location, "error",
                        stopped ? "too many errors; stopping here" : message)});
}

void Diagnostics::fatal(Location location, const std::string &message) {
  faulted.erase(location);
  error(location, message);
  stopped = true;
}

bool Diagnostics::limit(Location location, uint64_t amount, uint64_t most,
                        const char *unit, const char *what) {
  if (amount > most)
    fatal(location, what + (" than the limit of " + plural(most, unit)));
  return amount <= most;
}

void Diagnostics::warning(Location location, const std::string &message) {
  // An unrolled loop's body is parsed once for each trip.
  std::string text = format(location, "warning", message);
  if (!stopped && std::ranges::count(messages, text, &Message::text) == 0 &&
      ++warningCount <= limits::warnings)
    messages.push_back({location, std::move(text)});
}

void Diagnostics::note(Location location, const std::string &message) {
  if (lastWasShown && !stopped)
    messages.back().text += "\n" + format(location, "note", message);
}

std::string Diagnostics::render() const {
  std::multiset<std::tuple<Location, std::string_view>> sorted;
  for (const Message &message : messages)
    sorted.emplace(message.location, message.text);
  std::string text;
  for (const auto &[location, message] : sorted)
    text.append(text.empty() ? "" : "\n").append(message);
  return text;
}

} // namespace ds
