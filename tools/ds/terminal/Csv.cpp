#include "tools/ds/terminal/Csv.h"

#include "runtime/model/Scalars.h"

#include <charconv>

namespace ds {

std::string csvCell(std::string text) {
  // A spreadsheet would run it as a formula, quoted or not.
  if (size_t first = text.find_first_not_of(' ');
      first != std::string::npos &&
      std::string_view("=+-@\t\r").find(text[first]) != std::string::npos)
    text.insert(0, 1, '\'');
  if (text.find_first_of(",\";\r\n") == std::string::npos)
    return text;
  std::string quoted;
  for (char each : text)
    quoted.append(each == '"' ? 2 : 1, each);
  return '"' + quoted + '"';
}

void appendNumber(std::string &line, ScalarType type, ByteSpan values,
                  size_t index) {
  char text[32];
  line.append(text, withType(type, [&]<class T>(T) {
                using Printed =
                    std::conditional_t<std::is_same_v<T, _Float16>, float, T>;
                auto value = Printed(load<T>(values.data(), index));
                return std::to_chars(text, std::end(text), value).ptr;
              }));
}

} // namespace ds
