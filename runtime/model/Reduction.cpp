#include "runtime/model/Reduction.h"

#include "runtime/support/Lists.h"
#include "runtime/support/Overloaded.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <cfloat>
#include <charconv>
#include <cmath>

namespace ds {
namespace {

/// Spells an inline table.
class TomlEntries {
public:
  static std::string spell(const std::string &text) {
    std::string quoted = "\"";
    for (char each : text)
      quoted.append(each == '"' || each == '\\' ? "\\" : "").push_back(each);
    return quoted + '"';
  }
  static std::string spell(int64_t number) { return std::to_string(number); }
  static std::string spell(double number) {
    std::array<char, 32> digits{};
    return {digits.data(), std::to_chars(digits.begin(), digits.end(), number,
                                         std::abs(number) < 1e15
                                             ? std::chars_format::general
                                             : std::chars_format::scientific)
                               .ptr};
  }
  static std::string spell(bool flag) { return flag ? "true" : "false"; }
  static std::string spell(Stat stat) {
    return spell(std::string(statNames[size_t(stat)]));
  }
  static std::string spell(const Binning::Bound &bound) {
    return std::visit([](const auto &held) { return spell(held); }, bound);
  }
  static std::string spell(const TomlEntries &table) {
    return "{ " + join(table.entries) + " }";
  }
  template <class T>
  static std::string spell(const std::vector<T> &list) {
    return "[" +
           join(transformed(list, [](const T &each) { return spell(each); })) +
           "]";
  }

  TomlEntries &add(const std::string &key, const auto &value) {
    return addSpelled(key, spell(value));
  }
  TomlEntries &addSpelled(const std::string &key, const std::string &value) {
    if (value != "[]" && value != "\"\"")
      entries.push_back(key + " = " + value);
    return *this;
  }

  std::vector<std::string> entries;
};

TomlEntries entriesOf(const Binning::By &by) {
  TomlEntries table;
  table.add("field", by.key);
  if (by.bins > 0)
    table.add("bins", by.bins);
  if (by.lo && by.hi)
    table.add("lo", *by.lo).add("hi", *by.hi);
  return table.add("scale", std::string(by.isLog ? "log" : ""));
}

TomlEntries entriesOf(const Binning &binning) {
  TomlEntries table;
  table
      .add("by",
           transformed(binning.by, [](auto &by) { return entriesOf(by); }))
      .add("weight", binning.weight);
  for (size_t stat = 0; stat < statNames.size(); ++stat) {
    std::vector<std::string> fields;
    for (const Binning::Wanted &wanted : binning.wanted)
      if (wanted.stat == Stat(stat))
        fields.push_back(wanted.field);
    table.add(statNames[stat], fields);
  }
  return table;
}

TomlEntries entriesOf(const Deposit &deposit) {
  const Mesh &mesh = deposit.mesh;
  TomlEntries table;
  table.add("position", mesh.position)
      .add("lo", mesh.lo)
      .add("hi", mesh.hi)
      .add("cells", mesh.cells)
      .add("weights", deposit.weights)
      .add("shape",
           std::string(deposit.shape == Deposit::Shape::Nearest ? "nearest"
                                                                : ""));
  if (deposit.isPeriodic || !mesh.followsCell)
    table.add("periodic", deposit.isPeriodic);
  return table;
}

TomlEntries entriesOf(const Coarsening &coarsening) {
  auto cells = transformed(coarsening.by, [](int64_t count) {
    return count == Coarsening::all ? "\"all\"" : std::to_string(count);
  });
  return TomlEntries()
      .addSpelled("by", "[" + join(cells) + "]")
      .add("weight", coarsening.weight)
      .add("statistics", coarsening.statistics);
}

TomlEntries entriesOf(const Window &window) {
  TomlEntries table;
  if (window.steps > 0)
    table.add("steps", window.steps);
  else
    table.add("time", window.time);
  return table.add("statistics", window.statistics);
}

} // namespace

Expected<double> Window::clockOf(int64_t step,
                                 const Attributes &attributes) const {
  constexpr double mostWindows = 0x1p53;
  if (steps > 0)
    return double(step);
  const Attribute *given = attributes.find("time");
  std::vector<double> values = given ? given->numbers() : std::vector<double>();
  if (values.size() == 1 && std::abs(values[0] / time) < mostWindows) {
    // A float can come only so near to a window's end.
    double end = std::round(values[0] / time) * time,
           slack = std::min(2 * FLT_EPSILON * std::abs(end), 1e-3 * time);
    return given->type == ScalarType::F32 && std::abs(values[0] - end) <= slack
               ? end
               : values[0];
  }
  return Error{"a window by time needs the attribute 'time', as one finite "
               "number, but " +
               (given ? "it is " + given->describeValue() : "there is none")};
}

Window::Place Window::placeOf(double clock) const {
  // A time that is summed from small steps misses the end by its rounding.
  double windows = clock / (steps > 0 ? double(steps) : time),
         slack =
             steps > 0 ? 0 : std::min(1e-9 * std::abs(windows) + 1e-9, 1e-4);
  double end = std::ceil(windows - slack);
  return {int64_t(end), end - windows <= slack};
}

const char *Reduction::name() const {
  if (track)
    return "track";
  return std::array{"window", "binning", "deposit", "coarsen",
                    "probe"}[how.index()];
}

std::vector<std::string> Reduction::params() const {
  std::vector<std::string> names;
  if (const auto *binning = as<Binning>())
    for (const Binning::By &by : binning->by)
      for (const auto *bound : {&by.lo, &by.hi})
        if (*bound && std::holds_alternative<std::string>(**bound))
          names.push_back(std::get<std::string>(**bound));
  return names;
}

std::string Reduction::spelling() const {
  TomlEntries lines;
  std::visit(
      Overloaded{
          [](std::monostate) {},
          [&](const Probes &probes) { lines.add(name(), probes.points); },
          [&](const auto &other) { lines.add(name(), entriesOf(other)); }},
      how);
  if (window)
    lines.add("window", entriesOf(*window));
  if (track)
    lines.add(
        "track",
        TomlEntries().add("id", track->id).add("steps", track->steps.render()));
  return join(lines.entries, "\n");
}

std::optional<uint32_t> takeComponent(std::string &key) {
  size_t bracket = key.rfind('[');
  if (bracket == std::string::npos || key.back() != ']')
    return std::nullopt;
  uint32_t component = 0;
  auto [end, problem] =
      std::from_chars(&key[bracket + 1], &key.back(), component);
  if (problem != std::errc() || end != &key.back())
    return std::nullopt;
  key.resize(bracket);
  return component;
}

std::string withoutBrackets(std::string key) {
  std::ranges::replace(key, '[', '_');
  std::erase(key, ']');
  return key;
}

} // namespace ds
