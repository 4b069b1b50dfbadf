#include "tools/ds/terminal/Listing.h"

#include "runtime/store/series/Series.h"
#include "runtime/support/Table.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

namespace ds {
namespace {

using Json = nlohmann::ordered_json;

constexpr int jsonFormatVersion = 1;

/// One field over all of a service's steps.
struct FieldOverview {
  std::vector<uint64_t> smallest, largest;
  Range range;

  void add(const FieldEntry &entry) {
    if (smallest.empty())
      smallest = largest = entry.shape;
    for (size_t d = 0; d < entry.shape.size(); ++d) {
      smallest[d] = std::min(smallest[d], entry.shape[d]);
      largest[d] = std::max(largest[d], entry.shape[d]);
    }
    range.merge(entry.ranges.overall());
  }

  /// "(90..110, 3)"
  std::string shape() const {
    std::vector<std::string> extents;
    for (size_t i = 0; i < smallest.size(); ++i)
      extents.push_back(
          std::to_string(smallest[i]) +
          (smallest[i] == largest[i] ? "" : ".." + std::to_string(largest[i])));
    return "(" + join(extents) + ")";
  }
};

std::string spell(const std::optional<ExactNumber> &number) {
  if (!number)
    return "-";
  if (!std::holds_alternative<double>(*number))
    return std::visit([](auto held) { return std::to_string(held); }, *number);
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%g", std::get<double>(*number));
  return text.data();
}

void printService(std::ostream &out, std::span<const StepEntry *const> steps,
                  bool isStream) {
  std::map<std::tuple<std::string, ScalarType, uint32_t, size_t>, FieldOverview>
      fields;
  std::vector<int64_t> incomplete;
  uint64_t sizeBytes = 0;
  for (const StepEntry *step : steps) {
    sizeBytes += step->stamp.sizeBytes;
    if (!step->complete)
      incomplete.push_back(step->step);
    for (const FieldEntry &entry : step->fields)
      fields[{entry.field.name, entry.field.type, entry.field.components,
              entry.shape.size()}]
          .add(entry);
  }
  out << steps.front()->service
      << (isStream ? " (a stream, not yet filtered): " : ": ")
      << plural(steps.size(), "step") << ", from " << steps.front()->step
      << " to " << steps.back()->step << ", " << formatBytes(sizeBytes);
  if (auto logged = std::ranges::count_if(steps, &StepEntry::isInLogs))
    out << "; " << logged << " in logs";
  if (std::ranges::any_of(steps, &StepEntry::isInSeries))
    out << ", as a series";
  if (!incomplete.empty())
    out << "; incomplete: " << listNumbers(incomplete);
  out << '\n';
  std::vector<Row> rows = {{"field", "type", "shape", "min", "max", "NaNs"}};
  for (const auto &[key, field] : fields)
    rows.push_back({std::get<0>(key), nameOf(std::get<1>(key)), field.shape(),
                    spell(field.range.min), spell(field.range.max),
                    std::to_string(field.range.nans)});
  if (!fields.empty())
    printTable(out, rows, /*textColumns=*/3);
}

/// JSON has no numbers for the infinities and NaN, so they are strings.
Json toJson(const std::optional<ExactNumber> &number) {
  if (!number)
    return nullptr;
  if (!std::isfinite(widen(*number)))
    return spell(number);
  return std::visit([](auto held) { return Json(held); }, *number);
}

Json toJson(const Range &range) {
  return {{"min", toJson(range.min)},
          {"max", toJson(range.max)},
          {"nans", range.nans}};
}

Json toJson(const FieldEntry &entry) {
  constexpr std::array kinds = {"records", "array", "grid"};
  Json field = {{"type", nameOf(entry.field.type)},
                {"kind", kinds[size_t(entry.kind)]},
                {"shape", entry.shape},
                {"count", entry.count}};
  field.update(toJson(entry.ranges.overall()));
  if (entry.ranges.components.size() > 1)
    for (const Range &range : entry.ranges.components)
      field["components"].push_back(toJson(range));
  return field;
}

Json toJson(const Attribute &attribute) {
  Json values = Json::array();
  for (size_t i = 0; i < attribute.count(); ++i)
    values.push_back(toJson(numberAt(
        attribute.type, &attribute.value[i * sizeOf(attribute.type)])));
  return values.size() == 1 ? values[0] : values;
}

std::string pathOf(const OutputFolder &output, const StepEntry &step) {
  return step.isInSeries ? seriesFile(output, step.service)
                         : output.stepFile(step.service, step.step);
}

} // namespace

void printServices(std::ostream &out, const StepList &steps,
                   const std::set<std::string> &streams) {
  for (auto first = steps.begin(); first != steps.end();) {
    auto end = std::find_if(first, steps.end(), [&](const StepEntry *step) {
      return step->service != (*first)->service;
    });
    bool isStream = streams.contains((*first)->service);
    printService(out, {std::exchange(first, end), end}, isStream);
  }
}

void printPaths(std::ostream &out, const OutputFolder &output,
                const StepList &steps) {
  for (const StepEntry *step : steps)
    if (!step->isInLogs)
      out << pathOf(output, *step)
          << (step->isInSeries ? ":" + std::to_string(step->step) : "") << '\n';
}

void printJson(std::ostream &out, const OutputFolder &output,
               const StepList &steps) {
  // A step at a time, and a line each, so that memory does not grow with them.
  out << "{\"format\":" << jsonFormatVersion << ",\"steps\":[";
  for (const StepEntry *step : steps) {
    Json entry = {
        {"service", step->service},
        {"step", step->step},
        {"path", step->isInLogs ? Json() : Json(pathOf(output, *step))},
        {"bytes", step->stamp.sizeBytes},
        {"complete", step->complete},
        {"records", step->records},
        {"attributes", Json::object()},
        {"fields", Json::object()}};
    for (const Attribute &attribute : step->attributes)
      entry["attributes"][attribute.name] = toJson(attribute);
    for (const FieldEntry &field : step->fields)
      entry["fields"][field.field.name] = toJson(field);
    out << (step == steps.front() ? "\n" : ",\n")
        << entry.dump(-1, ' ', false, Json::error_handler_t::replace);
  }
  out << "\n]}\n";
}

} // namespace ds
