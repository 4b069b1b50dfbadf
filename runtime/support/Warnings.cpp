#include "runtime/support/Warnings.h"

#include <cstdio>
#include <cstdlib>
#include <unistd.h>

namespace ds {
namespace {

bool wantsColor() {
  const char *refusal = std::getenv("NO_COLOR"), *kind = std::getenv("TERM");
  return !(refusal && *refusal) && kind && std::string_view(kind) != "dumb" &&
         isatty(STDERR_FILENO);
}

/// Marks the severity in lines such as "ds: error: ..." and "f:1:2: note: ...".
std::string colored(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    std::string line(text.substr(0, text.find('\n') + 1));
    text.remove_prefix(line.size());
    size_t at = line.find(": ");
    for (const auto &[word, color] :
         {std::pair<std::string, char>{"error:", '1'},
          {"warning:", '5'},
          {"note:", '6'}})
      if (at != std::string::npos &&
          line.compare(at + 2, word.size(), word) == 0)
        line.replace(at + 2, word.size(),
                     std::string("\033[1;3") + color + "m" + word + "\033[0m");
    result += line;
  }
  return result;
}

} // namespace

void printDiagnostic(std::string text) {
  if (text.empty())
    return;
  if (text.back() != '\n')
    text += '\n';
  std::fputs((wantsColor() ? colored(text) : text).c_str(), stderr);
}

} // namespace ds
