#include "tools/ds/report/FieldCharts.h"

#include "runtime/model/Axes.h"
#include "runtime/model/Meanings.h"
#include "runtime/model/Paths.h"
#include "runtime/store/series/Series.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

namespace ds {
namespace {

constexpr size_t maxTraces = 12, maxProfiles = 12, maxMaps = 6;
constexpr uint64_t maxTraceLines = 16, maxCellsRead = 1 << 18;
constexpr uint64_t maxProfilePoints = 256, maxMapSide = 64;

/// What the values mean, with NaN for those that are missing.
Expected<std::vector<double>> readMeanings(const StepReader &reader,
                                           const InputFile &file,
                                           const InputField &field) {
  std::vector<double> values(ownedCells(wholeOf(field.shape)) *
                             field.field.components);
  Bytes stored(values.size() * sizeOf(field.field.type));
  Expected<Encoding> encoding = encodingOf(file.attributes, field.field);
  if (Status read =
          encoding ? reader.read(field, wholeOf(field.shape), stored.data())
                   : encoding.error();
      !read)
    return read.error();
  decodeComponent({"", field.field.type}, *encoding, 0, stored, values);
  return values;
}

const InputField *coordinatesOf(const InputFile &file, const InputField &grid,
                                const std::string &axis, int64_t extent) {
  for (std::string_view group = grid.field.name; !group.empty();) {
    group = parentOf(group);
    if (const InputField *found = file.find(childOf(group, axis));
        found && found->shape == Shape{extent} &&
        found->field.components == 1 && found->field.type != ScalarType::Char)
      return found;
  }
  return nullptr;
}

/// Its `origin` or `spacing` along an axis, if it has one.
std::optional<double> geometryOf(const InputFile &file, const InputField &grid,
                                 const char *name, size_t axis) {
  const Attribute *found = file.attributes.nearest(grid.field.name, name);
  found = found ? found : file.attributes.find(name);
  std::vector<double> values = found ? found->numbers() : std::vector<double>();
  if (values.size() != 1 && values.size() != grid.shape.size())
    return std::nullopt;
  return values[values.size() == 1 ? 0 : axis];
}

/// The means over boxes of `rows` by `columns` cells, without the NaNs.
std::vector<double> average(const std::vector<double> &cells, uint64_t width,
                            uint64_t rows, uint64_t columns) {
  uint64_t across = (width + columns - 1) / columns,
           down = (cells.size() / width + rows - 1) / rows;
  std::vector<double> sums(across * down), counts(sums.size());
  for (uint64_t i = 0; i < cells.size(); ++i)
    if (uint64_t box = i / width / rows * across + i % width / columns;
        !std::isnan(cells[i])) {
      sums[box] += cells[i];
      ++counts[box];
    }
  std::ranges::transform(sums, counts, sums.begin(), std::divides());
  return sums;
}

/// With few digits, which keeps the page small. NaN becomes null.
Json rounded(const std::vector<double> &values) {
  constexpr int digits = 7;
  Json list = Json::array();
  for (double value : values) {
    char text[32];
    std::from_chars(text,
                    std::to_chars(text, std::end(text), value,
                                  std::chars_format::general, digits)
                        .ptr,
                    value);
    list.push_back(value == 0 ? Json(0) : Json(value));
  }
  return list;
}

} // namespace

template <class Value>
Value *FieldCharts::admit(std::map<std::string, Value> &all,
                          const std::string &name, size_t most) {
  if (all.size() < most || all.contains(name))
    return &all[name];
  unshown.insert(name);
  return nullptr;
}

Status FieldCharts::add(const InputFile &file, bool frame, bool keyFrame) {
  Expected<StepReader> reader = StepReader::open(file);
  if (!reader)
    return reader.error();
  bool isInSeries = holderOf(file.path) != file.path;
  const Attribute *time = file.attributes.find("time");
  for (const InputField &field : file.fields) {
    const std::string &name = field.field.name;
    bool isGrid = field.kind == FieldKind::Grid;
    uint64_t count = ownedCells(wholeOf(field.shape)) * field.field.components;
    size_t dims = field.shape.size();
    AxisNames axes = axisNames(file.attributes, name, dims);
    if ((!isGrid && !isInSeries) || count == 0 || count > maxCellsRead ||
        field.field.type == ScalarType::Char || field.widenedTo ||
        axes == AxisNames{std::string(leafOf(name))})
      continue;
    axes.resize(dims);
    bool isPlaced = geometryOf(file, field, "spacing", 0) ||
                    coordinatesOf(file, field, axes[0], field.shape[0]);
    bool isTrace =
        count == 1 ||
        (count <= maxTraceLines &&
         (!isGrid || (dims == 1 && !isPlaced) || field.field.components > 1));
    if (!isTrace && (field.field.components > 1 || dims > 2 ||
                     !(dims == 1 ? frame : keyFrame)))
      continue;
    Trace *trace = isTrace ? admit(traces, name, maxTraces) : nullptr;
    std::vector<Frame> *frames = isTrace ? nullptr
                                 : dims == 1
                                     ? admit(profiles, name, maxProfiles)
                                     : admit(maps, name, maxMaps);
    if (!trace && !frames)
      continue;
    Expected<std::vector<double>> values = readMeanings(*reader, file, field);
    if (!values)
      return values.error();

    if (trace) {
      trace->lines.resize(std::max(trace->lines.size(), count),
                          std::vector<double>(trace->steps.size(), NAN));
      values->resize(trace->lines.size(), NAN);
      for (size_t i = 0; i < values->size(); ++i)
        trace->lines[i].push_back((*values)[i]);
      trace->steps.push_back(double(file.step.value_or(0)));
      trace->times.push_back(
          time && time->numbers().size() == 1 ? time->numbers()[0] : NAN);
      continue;
    }
    Frame made{file.step.value_or(0), axes};
    uint64_t most = dims == 1 ? maxProfilePoints : maxMapSide;
    std::vector<uint64_t> joined;
    for (size_t d = 0; d < dims; ++d) {
      Expected<std::vector<double>> places = std::vector<double>();
      if (const InputField *own =
              coordinatesOf(file, field, axes[d], field.shape[d]))
        places = readMeanings(*reader, file, *own);
      if (!places)
        return places.error();
      double origin = geometryOf(file, field, "origin", d).value_or(0),
             spacing = geometryOf(file, field, "spacing", d).value_or(1);
      while (std::ssize(*places) < field.shape[d])
        places->push_back(origin + spacing * double(places->size()));
      joined.push_back((places->size() + most - 1) / most);
      made.coordinates.push_back(
          average(*places, places->size(), 1, joined.back()));
    }
    made.values = average(*values, field.shape.back(),
                          dims == 1 ? 1 : joined.front(), joined.back());
    made.isAveraged = made.values.size() < count;
    frames->push_back(std::move(made));
  }
  return {};
}

void FieldCharts::describe(Json &service) const {
  service["traces"] = Json::array();
  for (const auto &[name, trace] : traces) {
    Json lines = Json::array();
    for (const std::vector<double> &line : trace.lines)
      lines.push_back(rounded(line));
    service["traces"].push_back({{"name", name},
                                 {"steps", trace.steps},
                                 {"times", trace.times},
                                 {"lines", std::move(lines)}});
  }
  for (auto [key, all] : {std::pair("profiles", &profiles), {"maps", &maps}}) {
    Json list = Json::array();
    for (const auto &[name, frames] : *all) {
      Json &shown = list.emplace_back(Json{{"name", name}})["frames"];
      for (const Frame &frame : frames) {
        Json coordinates = Json::array();
        for (const std::vector<double> &axis : frame.coordinates)
          coordinates.push_back(rounded(axis));
        shown.push_back({{"step", frame.step},
                         {"axes", frame.axes},
                         {"coordinates", std::move(coordinates)},
                         {"values", rounded(frame.values)},
                         {"averaged", frame.isAveraged}});
      }
    }
    service[key] = std::move(list);
  }
  for (const std::string &name : unshown)
    service["unshown"].push_back(name);
}

} // namespace ds
