#include "tools/ds/terminal/InitTemplates.h"

#include "runtime/model/Paths.h"
#include "runtime/store/MetricsLog.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <sstream>

namespace ds {
namespace {

constexpr std::string_view preamble =
    R"(# Data Services: what happens to each stream. Start a job with
#   ds run -- mpirun ./app
# A stream that no service reads is stored whole.

# output = "out"        # the folder for step files

[tap]
# buffer = "1GiB"       # the most that a rank holds
# when_full = "spill"   # to the rank's own log; or "wait"; or "drop"

[staging]
# stagers = 1           # or "per-node"
# memory = "4GiB"       # the most that a stager holds
)";

std::string tomlString(const std::string &text) { return toLine(Json(text)); }

std::string spell(double number) {
  std::ostringstream text;
  text << number;
  return text.str();
}

/// The range of packed integers is in reals, as a real input reads them.
std::string declare(const FieldEntry &entry, const std::string &name) {
  std::optional<ExactNumber> least = entry.ranges.overall().min;
  bool isPacked = !isFloat(entry.field.type) && least &&
                  std::holds_alternative<double>(*least);
  return describe(Field{name, isPacked ? ScalarType::F64 : entry.field.type,
                        entry.field.components}) +
         ";";
}

std::optional<std::pair<double, double>> boundsOf(const Range &range) {
  if (!range.min || !range.max)
    return std::nullopt;
  return std::pair(double(widen(*range.min)), double(widen(*range.max)));
}

std::string remarkOn(const FieldEntry &entry) {
  auto bounds = boundsOf(entry.ranges.overall());
  return std::string(entry.kind == FieldKind::Grid ? "a grid" : "records") +
         (bounds ? ", from " + spell(bounds->first) + " to " +
                       spell(bounds->second)
                 : "");
}

bool isReadable(const FieldEntry &entry) {
  return entry.kind != FieldKind::Array && entry.field.type != ScalarType::Char;
}

/// Measurements before labels, those that vary before those that do not, and
/// scalars before vectors.
auto interestOf(const FieldEntry &entry) {
  auto bounds = boundsOf(entry.ranges.overall());
  return std::tuple(isReadable(entry), bounds && bounds->first < bounds->second,
                    isFloat(entry.field.type), entry.field.components == 1);
}

std::string sourceFor(const std::string &stream, const StepEntry &step,
                      const FieldEntry &chosen, const std::string &input) {
  std::string text = "// A first operator, from step " +
                     std::to_string(step.step) + " of " + quote(stream) +
                     ". `dsc first.ds` checks it.\n\ninput {\n";
  for (const FieldEntry &each : step.fields)
    if (&each == &chosen)
      text += "  " + declare(each, input) + " // " + remarkOn(each) + "\n";
    else if (isReadable(each))
      text += "  // " + declare(each, each.field.name) + " " + remarkOn(each) +
              "\n";

  auto bounds = boundsOf(chosen.ranges.components.at(0));
  double middle = bounds ? bounds->first / 2 + bounds->second / 2 : 0;
  return text +
         "}\n\n// ds.toml, or `ds set` during a job, may change this.\n" +
         "param double least = " + spell(std::isfinite(middle) ? middle : 0) +
         ";\n\n// Its mean, variance and extremes over all ranks go in each "
         "step's file.\nfeature moments statistics;\n\nrecord {\n"
         "  double value = (double)input." +
         input + (chosen.field.components > 1 ? "[0]" : "") +
         ";\n  observe(statistics, value);\n  if (value >= least)\n"
         "    emit(); // Keeps it, with all its fields.\n}\n";
}

} // namespace

InitTemplate plainTemplate() {
  return {std::string(preamble) + R"(
# [service.corner]
# input = "atoms"
# operators = ["std:box"]
# params = { lo = [0, 0, 0], hi = [1, 1, 1] }
)"};
}

Expected<InitTemplate> templateFor(const std::string &stream,
                                   const StepEntry &step, bool renames) {
  auto chosen = std::ranges::max_element(step.fields, {}, interestOf);
  if (chosen == step.fields.end() || !isReadable(*chosen))
    return Error{quote(stream) + " has no records or grids of numbers, for an "
                                 "operator to read"};
  std::string group(
      chosen->kind == FieldKind::Records ? groupOf(chosen->field.name) : "");
  StepEntry taken{.step = step.step};
  for (const FieldEntry &each : step.fields)
    if (isWithin(each.field.name, group))
      taken.fields.emplace_back(each).field.name.erase(0, group.size() +
                                                              !group.empty());
  chosen =
      std::ranges::max_element(std::as_const(taken).fields, {}, interestOf);
  const std::string &name = chosen->field.name;
  std::string config =
      std::string(preamble) + "\n# Its steps go to out/first.\n" +
      "[service.first]\ninput = " + tomlString(stream) +
      (group.empty() ? "" : "\ngroup = " + tomlString(group)) +
      "\noperators = [\"first.ds\"]   # a chain; `dsc --list-std` has more\n" +
      (renames ? "bind = { measured = " + tomlString(name) + " }\n" : "") +
      "# params = { least = 0 }\n# keep = [" + tomlString(name) +
      "]   # the fields to store, if not all\n"
      "# every = 10   # only every tenth output\n# compression = \"deflate\"\n";
  return InitTemplate{
      config, sourceFor(stream, taken, *chosen, renames ? "measured" : name)};
}

} // namespace ds
