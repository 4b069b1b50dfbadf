#include "runtime/model/Selection.h"

#include "runtime/support/Text.h"

#include <algorithm>
#include <charconv>

namespace ds {
namespace {

std::optional<int64_t> parseNumber(const std::string &text) {
  const char *end = text.data() + text.size();
  int64_t value = -1;
  bool isWhole = std::from_chars(text.data(), end, value).ptr == end;
  return isWhole && value >= 0 ? std::optional(value) : std::nullopt;
}

} // namespace

Expected<NumberRanges> NumberRanges::parse(std::string_view text) {
  std::string packed(text);
  std::erase(packed, ' ');
  NumberRanges parsed;
  for (size_t start = 0; packed != "all" && start <= packed.size();) {
    size_t end = std::min(packed.find(',', start), packed.size());
    std::string item = packed.substr(start, end - start);
    size_t dash = item.find('-');
    std::optional<int64_t> first = parseNumber(item.substr(0, dash));
    std::optional<int64_t> last = first;
    if (dash != std::string::npos)
      last = dash + 1 == item.size() ? INT64_MAX
                                     : parseNumber(item.substr(dash + 1));
    if (!first || !last || *last < *first)
      return Error{quote(text) + " must be \"all\", or numbers and rising "
                                 "ranges, such as \"0-3,8,100-\""};
    parsed.ranges.push_back({*first, *last});
    start = end + 1;
  }
  return parsed;
}

std::string NumberRanges::render() const {
  std::vector<std::string> items;
  for (auto [first, last] : ranges)
    items.push_back(
        std::to_string(first) + (last == first ? "" : "-") +
        (last == first || last == INT64_MAX ? "" : std::to_string(last)));
  return items.empty() ? "all" : join(items, ",");
}

bool NumberRanges::contains(int64_t number) const {
  return ranges.empty() || std::ranges::any_of(ranges, [&](Range range) {
           return range.first <= number && number <= range.last;
         });
}

bool NumberRanges::hasAnyBelow(int64_t end) const {
  return ranges.empty() || std::ranges::any_of(ranges, [&](Range range) {
           return range.first < end;
         });
}

Duty Selection::dutyFor(uint64_t ordinal, int64_t step,
                        uint64_t earlierOutputs) const {
  if ((earlierOutputs + ordinal) % std::max(every, 1U) != 0 ||
      !steps.contains(step))
    return Duty::None;
  if (ordinal < pausedFrom)
    return Duty::Owed;
  return history > 0 ? Duty::Held : Duty::None;
}

} // namespace ds
