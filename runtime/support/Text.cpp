#include "runtime/support/Text.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <numeric>
#include <utf8.h>

namespace ds {
namespace {

constexpr size_t maxNameBytes = 200;

bool isControl(char c) {
  return static_cast<unsigned char>(c) < 0x20 || c == 0x7f;
}

} // namespace

size_t editDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> older(b.size() + 1), old(older), row(older);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    older.swap(old);
    old.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min(
          {old[j] + 1, row[j - 1] + 1, old[j - 1] + (a[i - 1] != b[j - 1])});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        row[j] = std::min(row[j], older[j - 2] + 1);
    }
  }
  return row.back();
}

std::string quote(std::string_view text) {
  std::string quoted = "'";
  for (char c : text) {
    if (isControl(c)) {
      std::array<char, 8> escape{};
      std::snprintf(escape.data(), escape.size(), "\\x%02x", c);
      quoted += escape.data();
    } else {
      quoted += c;
    }
  }
  return quoted + "'";
}

std::string validUtf8(std::string_view text) {
  return utf8::replace_invalid(text);
}

std::u32string decodeUtf8(std::string_view text) {
  return utf8::utf8to32(std::string_view(validUtf8(text)));
}

std::string encodeUtf8(std::u32string_view text) {
  return utf8::utf32to8(text);
}

std::string join(const std::vector<std::string> &items,
                 std::string_view separator) {
  std::string text;
  for (const std::string &item : items) {
    if (&item != &items.front())
      text += separator;
    text += item;
  }
  return text;
}

std::string nearest(std::string_view name,
                    const std::vector<std::string> &candidates) {
  auto best = std::ranges::min_element(
      candidates, {}, [&](const std::string &candidate) {
        return editDistance(name.substr(0, maxNameBytes),
                            candidate.substr(0, maxNameBytes));
      });
  return best == candidates.end() ? "" : *best;
}

std::string didYouMean(std::string_view name,
                       const std::vector<std::string> &candidates) {
  std::string best = nearest(name, candidates);
  if (best.empty() || std::max(name.size(), best.size()) > maxNameBytes ||
      editDistance(name, best) > (name.size() + 2) / 3)
    return "";
  return "; did you mean " + quote(best) + "?";
}

std::string plural(uint64_t count, std::string_view noun) {
  return std::to_string(count) + " " + std::string(noun) +
         (count == 1 ? "" : "s");
}

std::string listNumbers(const std::vector<int64_t> &numbers) {
  constexpr size_t shown = 8;
  std::vector<std::string> items;
  for (size_t i = 0; i < std::min(numbers.size(), shown); ++i)
    items.push_back(std::to_string(numbers[i]));
  return join(items) +
         (numbers.size() > shown
              ? " and " + std::to_string(numbers.size() - shown) + " more"
              : "");
}

std::string formatBytes(uint64_t sizeBytes) {
  static constexpr std::array units = {"B", "kB", "MB", "GB", "TB", "PB"};
  auto size = static_cast<double>(sizeBytes);
  size_t unit = 0;
  for (; size >= 1000 && unit + 1 < units.size(); ++unit)
    size /= 1000;
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%.*f %s", unit == 0 ? 0 : 1, size,
                units[unit]);
  return text.data();
}

namespace {

/// Two significant digits, but every digit before the point.
std::string rounded(double value) {
  char text[32];
  std::snprintf(text, sizeof(text), value < 99.5 ? "%.2g" : "%.0f", value);
  return text;
}

} // namespace

std::string formatShare(double share) { return rounded(100 * share) + " %"; }

std::string formatSeconds(double seconds) {
  return seconds < 1 ? rounded(1000 * seconds) + " ms"
                     : rounded(seconds) + " s";
}

Status checkName(std::string_view kind, std::string_view name) {
  auto refuse = [&](const std::string &why) {
    return Error{"the " + std::string(kind) + " name " +
                 quote(name.substr(0, maxNameBytes)) + " " + why};
  };
  if (name.empty())
    return refuse("is empty");
  if (name.size() > maxNameBytes)
    return refuse("is longer than " + plural(maxNameBytes, "byte"));
  if (name.front() == '.')
    return refuse("starts with '.'");
  if (name.find('/') != std::string_view::npos)
    return refuse("contains '/'");
  if (std::ranges::any_of(name, isControl))
    return refuse("contains a control character");
  return {};
}

} // namespace ds
