#include "runtime/model/Slice.h"

#include "runtime/support/Text.h"

#include <algorithm>
#include <charconv>

namespace ds {
namespace {

std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (size_t start = 0; start <= text.size();) {
    size_t end = std::min(text.find(separator, start), text.size());
    pieces.push_back(trim(text.substr(start, end - start)));
    start = end + 1;
  }
  return pieces;
}

Expected<Slice::Range> parseRange(std::string_view text) {
  const Error malformed{quote(text) +
                        " is neither an index nor start:stop:step"};
  std::vector<std::optional<int64_t>> numbers;
  for (std::string_view word : split(text, ':')) {
    std::optional<int64_t> &number = numbers.emplace_back();
    if (word.empty())
      continue;
    const char *end = word.data() + word.size();
    auto [stopped, failure] =
        std::from_chars(end - word.size(), end, number.emplace());
    if (stopped != end || failure != std::errc())
      return malformed;
  }
  if (numbers.size() > 3 || text.empty())
    return malformed;
  bool isIndex = numbers.size() == 1;
  numbers.resize(3);
  if (numbers[2].value_or(1) < 1)
    return Error{"the step of " + quote(text) + " must be 1 or more"};
  return Slice::Range{numbers[0], numbers[1], numbers[2].value_or(1), isIndex};
}

} // namespace

Expected<Slice> Slice::parse(std::string_view text) {
  text = trim(text);
  if (text.starts_with('[') && text.ends_with(']'))
    text = text.substr(1, text.size() - 2);
  Slice slice;
  for (std::string_view piece : split(text, ',')) {
    Expected<Range> range = parseRange(piece);
    if (!range)
      return Error{"in the slice, " + range.error().message};
    slice.ranges.push_back(*range);
  }
  if (slice.ranges.size() > maxDims)
    return Error{"a slice has at most " + plural(maxDims, "dimension")};
  return slice;
}

std::string Slice::spelling() const {
  auto spell = [](std::optional<int64_t> place) {
    return place ? std::to_string(*place) : "";
  };
  std::vector<std::string> pieces;
  for (const Range &range : ranges) {
    std::string &piece = pieces.emplace_back(spell(range.start));
    if (!range.isIndex)
      piece += ":" + spell(range.stop);
    if (range.step != 1)
      piece += ":" + spell(range.step);
  }
  return join(pieces);
}

Expected<Cut> Slice::resolve(const Shape &shape) const {
  Cut cut;
  for (size_t d = 0; appliesTo(shape.size()) && d < shape.size(); ++d) {
    const Range &range = ranges[d];
    auto place = [&](int64_t given) {
      return given < 0 ? given + shape[d] : given;
    };
    int64_t start = place(range.start.value_or(0));
    if (range.isIndex) {
      if (start < 0 || start >= shape[d])
        return Error{"the slice's index " + std::to_string(*range.start) +
                     " is outside dimension " + std::to_string(d) +
                     " of a grid of shape " + describe(shape)};
      cut.push_back({start, 1, 1, /*dropped=*/true});
      continue;
    }
    start = std::clamp<int64_t>(start, 0, shape[d]);
    int64_t length =
        std::clamp(place(range.stop.value_or(shape[d])), start, shape[d]) -
        start;
    int64_t count = length == 0 ? 0 : (length - 1) / range.step + 1;
    cut.push_back({start, count > 1 ? range.step : 1, count});
  }
  return cut;
}

} // namespace ds
