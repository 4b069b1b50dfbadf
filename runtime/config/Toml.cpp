#define TOML_IMPLEMENTATION
#include "runtime/config/Toml.h"

#include "runtime/support/Text.h"

#include <algorithm>
#include <charconv>
#include <cmath>

namespace ds {
namespace {

/// TOML must be UTF-8, but editors still save comments as Latin-1. In a key or
/// a string, what stands for such a character would name the wrong thing.
const toml::source_region *findReplacement(const toml::node &node) {
  auto has = [](std::string_view text) {
    return text.find("\uFFFD") != std::string_view::npos;
  };
  if (const auto *text = node.as_string(); text && has(text->get()))
    return &node.source();
  if (const toml::table *table = node.as_table())
    for (const auto &[key, value] : *table)
      if (const auto *found =
              has(key.str()) ? &key.source() : findReplacement(value))
        return found;
  if (const toml::array *array = node.as_array())
    for (const toml::node &item : *array)
      if (const auto *found = findReplacement(item))
        return found;
  return nullptr;
}

/// Names a character that word processors put in place of ASCII, if the line
/// has one outside its comment.
std::string lookalikeIn(std::string_view line) {
  static constexpr std::pair<std::string_view, const char *> lookalikes[] = {
      {"\u201C", "a smart quote; write \""},
      {"\u201D", "a smart quote; write \""},
      {"\u201E", "a smart quote; write \""},
      {"\u2018", "a smart quote; write '"},
      {"\u2019", "a smart quote; write '"},
      {"\u00A0", "a no-break space; write a plain space"},
      {"\u202F", "a no-break space; write a plain space"},
      {"\u200B", "a zero-width space; delete it"},
      {"\uFFFD", "a character that is not UTF-8; type it again"},
      {"\u2013", "a dash; write -"},
      {"\u2212", "a typographic minus; write -"}};
  line = line.substr(0, line.find('#'));
  for (auto [character, advice] : lookalikes)
    if (line.find(character) != std::string_view::npos)
      return std::string(" (this line has ") + advice + ")";
  return "";
}

/// toml++ recurses once for each part of a dotted key, with no limit.
constexpr size_t maxDots = 10'000;

/// Those in an array's numbers aside, of which a param may have many.
size_t countDots(std::string_view text) {
  size_t dots = 0;
  for (size_t at = text.find('.'); at != std::string_view::npos;
       at = text.find('.', at + 1)) {
    size_t next = text.find_first_not_of("0123456789_eE+- ", at + 1);
    dots += next == std::string_view::npos ||
            (text[next] != ',' && text[next] != ']');
  }
  return dots;
}

} // namespace

TomlReader::TomlReader(const SourceFile &source)
    : file{source.path, validUtf8(source.text)} {
  if (file.text.starts_with("\uFEFF"))
    file.text.erase(0, 3);
  if (source.text.find('\0') != std::string::npos) {
    firstError = errorAt(origin({{1, 1}, {1, 1}, nullptr}),
                         "this is not UTF-8 text; if it was saved as UTF-16 "
                         "(\"Unicode\"), save it as UTF-8");
    return;
  }
  if (countDots(file.text) > maxDots) {
    firstError =
        errorAt(origin({{1, 1}, {1, 1}, nullptr}),
                "this has more than the limit of " + plural(maxDots, "dot") +
                    " outside arrays of numbers");
    return;
  }
  toml::parse_result parsed = toml::parse(file.text);
  if (parsed) {
    document = std::move(parsed).table();
    if (const toml::source_region *where = findReplacement(document))
      fail(*where, "this is not UTF-8 text; save the file as UTF-8");
    return;
  }
  const toml::source_region &where = parsed.error().source();
  fail(where, std::string(parsed.error().description()) +
                  lookalikeIn(line(where.begin.line)));
}

std::string_view TomlReader::line(size_t number) const {
  std::string_view rest = file.text;
  for (; number > 1 && rest.find('\n') != std::string_view::npos; --number)
    rest.remove_prefix(rest.find('\n') + 1);
  return rest.substr(0, rest.find_first_of("\r\n"));
}

std::string TomlReader::origin(const toml::source_region &where) const {
  if (file.path.empty())
    return "";
  return file.path + ":" + std::to_string(where.begin.line) + ":" +
         std::to_string(where.begin.column);
}

void TomlReader::fail(const toml::source_region &where,
                      const std::string &message) {
  if (firstError)
    return;
  firstError = errorAt(origin(where), message);
  std::string_view shown = line(where.begin.line);
  if (file.path.empty() || shown.size() > 400)
    return;
  std::string indent;
  for (char32_t c : decodeUtf8(shown))
    if (indent.size() + 1 < where.begin.column)
      indent += c == '\t' ? '\t' : ' ';
  firstError->message += "\n" + std::string(shown) + "\n" + indent + "^";
}

TomlTable TomlReader::table(const toml::node &node, const std::string &name,
                            const std::vector<std::string> &known) {
  static const toml::table none;
  const toml::table *entries = node.as_table();
  if (!entries) {
    fail(node.source(), quote(name) + " must be a table: write [" + name + "]");
    return {*this, none};
  }
  for (const auto &[key, value] : *entries)
    if (std::ranges::find(known, key.str()) == known.end())
      fail(key.source(), "unknown key " + quote(key.str()) +
                             (name.empty() ? "" : " in [" + name + "]") +
                             "; the nearest known key is " +
                             quote(nearest(key.str(), known)));
  return {*this, *entries};
}

std::string TomlReader::text(const toml::node &node, std::string_view key) {
  std::string value = node.value_exact<std::string>().value_or("");
  if (value.empty() || value.find('\0') != std::string::npos)
    fail(node.source(), quote(key) + " must be a string that is not empty");
  return value;
}

std::vector<const toml::node *> TomlReader::textList(const toml::node &node,
                                                     std::string_view key) {
  std::vector<const toml::node *> items;
  if (const toml::array *array = node.as_array())
    for (const toml::node &item : *array)
      items.push_back(&item);
  else
    items.push_back(&node);
  for (const toml::node *item : items)
    if (!item->is_string())
      fail(item->source(), quote(key) + " must be an array of strings");
  return items;
}

bool TomlReader::flag(const toml::node &node, std::string_view key) {
  if (!node.is_boolean())
    fail(node.source(), quote(key) + " must be true or false, without quotes");
  return node.value_or(false);
}

uint32_t TomlReader::count(const toml::node &node, std::string_view key,
                           uint32_t least, uint32_t most) {
  double value = node.is_number() ? node.value_or(-1.0) : -1.0;
  if (value >= least && value <= most && std::trunc(value) == value)
    return static_cast<uint32_t>(value);
  fail(node.source(), quote(key) + " must be a whole number from " +
                          std::to_string(least) + " to " +
                          std::to_string(most));
  return least;
}

/// A number, or a string with a number and a unit. The first unit is the one
/// that a bare number has.
std::optional<double> TomlReader::quantity(const toml::node &node,
                                           std::span<const Unit> units) {
  if (node.is_number())
    return node.value_or(0.0) * units.front().factor;
  std::string spelled = node.value_or(std::string());
  double number = 0;
  auto [end, problem] =
      std::from_chars(spelled.data(), spelled.data() + spelled.size(), number);
  if (problem != std::errc())
    return std::nullopt;
  std::string suffix;
  for (; *end; ++end)
    if (*end != ' ')
      suffix += *end >= 'A' && *end <= 'Z' ? char(*end - 'A' + 'a') : *end;
  for (const Unit &unit : units)
    if (suffix == unit.suffix || suffix.empty())
      return number * unit.factor;
  return std::nullopt;
}

std::optional<uint64_t> TomlReader::parseSize(const toml::node &node) {
  static constexpr Unit units[] = {
      {"b", 1},        {"kb", 1e3},     {"mb", 1e6},
      {"gb", 1e9},     {"tb", 1e12},    {"kib", 0x1p10},
      {"mib", 0x1p20}, {"gib", 0x1p30}, {"tib", 0x1p40}};
  double value = quantity(node, units).value_or(0);
  if (value >= 1 && value <= 0x1p50)
    return static_cast<uint64_t>(value);
  return std::nullopt;
}

uint64_t TomlReader::sizeBytes(const toml::node &node, std::string_view key) {
  if (std::optional<uint64_t> size = parseSize(node))
    return *size;
  fail(node.source(), quote(key) + " must be a size above zero, such as "
                                   "\"512MiB\" or \"2GB\"");
  return 1;
}

std::chrono::milliseconds TomlReader::duration(const toml::node &node,
                                               std::string_view key) {
  static constexpr Unit units[] = {
      {"s", 1e3}, {"ms", 1}, {"m", 60e3}, {"min", 60e3}, {"h", 3600e3}};
  double value = quantity(node, units).value_or(0);
  if (value >= 10 && value <= 1000 * 3600e3)
    return std::chrono::milliseconds(std::llround(value));
  fail(node.source(), quote(key) + " must be a time from \"10ms\" to "
                                   "\"1000h\", such as \"10s\"");
  return {};
}

size_t TomlReader::choice(const toml::node &node, std::string_view key,
                          const std::vector<std::string> &choices) {
  std::string value = node.value_or(std::string());
  auto found = std::ranges::find(choices, value);
  if (found != choices.end())
    return found - choices.begin();
  fail(node.source(), quote(key) + " must be \"" + join(choices, "\" or \"") +
                          "\"" + didYouMean(value, choices));
  return 0;
}

void TomlReader::flatten(const toml::node &node, size_t depth,
                         ParamAssignment &param) {
  const toml::array *array = node.as_array();
  if (array && depth == param.shape.size() && param.values.empty())
    param.shape.push_back(array->size());
  bool regular =
      array ? depth < param.shape.size() && array->size() == param.shape[depth]
            : depth == param.shape.size();
  if (!regular)
    fail(node.source(),
         "the rows of " + quote(param.name) + " differ in shape");
  else if (array)
    for (const toml::node &item : *array)
      flatten(item, depth + 1, param);
  else if (node.is_integer())
    param.values.emplace_back(node.as_integer()->get());
  else if (node.is_floating_point())
    param.values.emplace_back(node.as_floating_point()->get());
  else if (node.is_boolean())
    param.values.emplace_back(node.as_boolean()->get());
  else
    fail(node.source(), "the param " + quote(param.name) +
                            " must be a number, true, false or an array of "
                            "them, without quotes");
}

ParamAssignment TomlReader::param(const toml::node &node,
                                  const std::string &name) {
  ParamAssignment assignment{.name = name, .origin = origin(node.source())};
  flatten(node, 0, assignment);
  return assignment;
}

std::vector<std::string> TomlReader::names(const toml::node &node,
                                           std::string_view key) {
  std::vector<std::string> found;
  for (const toml::node *item : textList(node, key))
    found.push_back(text(*item, key));
  return found;
}

void TomlReader::forEachName(
    const toml::node &node, std::string_view key,
    const std::function<void(const std::string &, const toml::node &)> &visit) {
  const toml::table *table = node.as_table();
  if (!table)
    return fail(node.source(),
                quote(key) + " must be a table, such as { name = value }");
  for (const auto &[name, value] : *table)
    if (!value.is_table())
      visit(std::string(name.str()), value);
  for (const auto &[op, value] : *table)
    if (const toml::table *qualified = value.as_table())
      for (const auto &[name, inner] : *qualified)
        visit(std::string(op.str()) + "." + std::string(name.str()), inner);
}

} // namespace ds
