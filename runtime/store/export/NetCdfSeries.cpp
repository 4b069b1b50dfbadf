// CF netCDF with a time axis. Records and arrays are padded to their greatest
// length.
#include "runtime/model/Paths.h"
#include "runtime/model/Scalars.h"
#include "runtime/store/export/Carried.h"
#include "runtime/store/export/FieldCopy.h"
#include "runtime/store/export/Formats.h"
#include "runtime/store/export/SeriesFormats.h"
#include "runtime/store/export/Stack.h"
#include "runtime/store/read/InputAttributes.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <cmath>
#include <hdf5_hl.h>
#include <limits>

namespace ds {
namespace {

using hdf5::Handle;

Attributes ownAttributes(hid_t object) {
  std::vector<Attribute> all;
  for (const std::string &name : hdf5::listAttributes(object))
    if (name != "CLASS" && name != "NAME" && !name.ends_with("_LIST"))
      if (std::optional<Attribute> read = readAttribute(object, name))
        all.push_back(std::move(*read));
  return Attributes(std::move(all));
}

std::vector<std::string> dimensionsOf(hid_t dataset, size_t count) {
  std::vector<std::string> names;
  for (unsigned d = 0; d < count; ++d)
    H5DSiterate_scales(
        dataset, d, nullptr,
        [](hid_t, unsigned, hid_t scale, void *to) {
          std::array<char, 4096> path{};
          H5Iget_name(scale, path.data(), path.size());
          static_cast<std::vector<std::string> *>(to)->emplace_back(
              leafOf(path.data()));
          return herr_t{1};
        },
        &names);
  return names;
}

bool isBareDimension(hid_t scale) {
  std::optional<Attribute> name = readAttribute(scale, "NAME");
  return name && name->text().starts_with(bareDimension);
}

Bytes paddingOf(ScalarType type) {
  return withType(type, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>) {
      using Limits = std::numeric_limits<T>;
      T value = Limits::is_signed ? T(Limits::min() + 1) : Limits::max();
      return copyBytes(&value, sizeof(value));
    }
    return Bytes();
  });
}

/// One netCDF group, over all steps.
class GroupStacker {
public:
  explicit GroupStacker(Handle target) : target(std::move(target)) {}

  Status add(hid_t file, const std::string &path, int64_t frame) {
    for (Attribute &each :
         ownAttributes(Handle(H5Oopen(file, path.c_str(), H5P_DEFAULT))).all())
      if (auto &values = attributes[each.name];
          values.empty() || values.rbegin()->second != each)
        values.emplace(frame, std::move(each));
    for (const std::string &name : hdf5::listLinks(file, path)) {
      std::string inner = Path(path) / name;
      Handle object(H5Oopen(file, inner.c_str(), H5P_DEFAULT));
      names.take(name);
      if (Status added = H5Iget_type(object) == H5I_GROUP
                             ? groupNamed(name).add(file, inner, frame)
                             : addDataset(object, name, frame);
          !added)
        return added;
    }
    return {};
  }

  /// Each of `clocks` has a value for each step, and the first is the axis.
  void finish(const std::vector<Attribute> &clocks, bool isRoot) {
    int64_t frames = int64_t(clocks[0].count());
    std::string axis;
    for (const Attribute &clock : clocks) {
      std::string name = clockNames.contains(clock.name)
                             ? clockNames.at(clock.name)
                             : names.take(clock.name);
      Stack values(target, name, clock.type, {});
      values.write({{0, frames}}, hdf5::typeFor(clock.type),
                   clock.value.data());
      writeAll(values.dataset, clockAttributes[clock.name]);
      if (!axis.empty())
        H5DSattach_scale(values.dataset, scales.at(axis), 0);
      else
        addTimeAxis(axis = name, std::move(values.dataset));
    }
    finishAttributes(frames, isRoot);
    finishCoordinates();
    for (auto &[name, variable] : variables)
      finishVariable(variable, axis, frames);
    for (auto &[name, group] : groups)
      group.finish(clocks, false);
  }

private:
  struct Stacked {
    Stack stack;
    std::vector<std::string> dimensions;
    Attributes attributes;
    std::optional<ScalarType> type; ///< As the steps have it.
    Shape shape;
    int64_t frames = 0;
    bool isRagged = false;
    /// Of coordinates, for as long as all steps have the same.
    std::optional<Bytes> steady;
  };

  static void writeAll(hid_t owner, const Attributes &all) {
    for (const Attribute &attribute : all.all())
      hdf5::writeAttribute(owner, attribute);
  }

  GroupStacker &groupNamed(const std::string &name) {
    if (!groups.contains(name))
      groups.emplace(name, makeOrderedGroup(target, name));
    return groups.at(name);
  }

  Status addDataset(hid_t dataset, const std::string &name, int64_t frame) {
    Shape shape = shapeOfDataset(dataset);
    for (std::string clock : {"step", "complete", "time"})
      if (shape.empty() && (name == clock || name == clock + "_2") &&
          clockNames.try_emplace(clock, name).first->second == name) {
        Attributes own = ownAttributes(dataset);
        if (clockAttributes.try_emplace(clock, own).first->second != own)
          return Error{"the units or the calendar of " + quote(clock) +
                       " have changed"};
        return {};
      }
    bool isScale = H5DSis_scale(dataset) > 0;
    if (isScale)
      lengths[name] = std::max(lengths[name], shape[0]);
    if (isScale && isBareDimension(dataset)) {
      if (name == "record")
        recordCounts[frame] = shape[0];
      return {};
    }
    auto dimensions =
        isScale ? std::vector{name} : dimensionsOf(dataset, shape.size());
    Attributes own = ownAttributes(dataset);
    if (!variables.contains(name))
      variables.emplace(
          name,
          Stacked{makeStack(dataset, name, dimensions, own), dimensions, own,
                  typeOfDataset(dataset), shape, 0, false,
                  isScale ? std::optional(contentsOf(dataset)) : std::nullopt});
    Stacked &variable = variables.at(name);
    if (variable.dimensions != dimensions ||
        variable.type != typeOfDataset(dataset))
      return Error{"the type or the axes of " + quote(name) + " have changed"};
    for (std::string_view leaf :
         {"_FillValue", "missing_value", "scale_factor", "add_offset", "units"})
      if (const Attribute *now = own.find(leaf),
          *then = variable.attributes.find(leaf);
          now && then ? *now != *then : now != then)
        return Error{"the " + quote(leaf) + " of " + quote(name) +
                     " has changed, and netCDF has one for all steps"};
    if (variable.steady && *variable.steady != contentsOf(dataset))
      variable.steady.reset();
    variable.isRagged |= variable.shape != shape;
    ++variable.frames;
    variable.stack.setFrame(frame, dataset);
    return {};
  }

  Stack makeStack(hid_t model, const std::string &name,
                  const std::vector<std::string> &dimensions,
                  const Attributes &own) const {
    constexpr int64_t fewestRecordsInChunk = 256;
    Shape row = shapeOfDataset(model);
    ScalarType type = typeOfDataset(model).value_or(ScalarType::F64);
    const Attribute *fill = own.find("_FillValue");
    if (!row.empty() && dimensions.size() == row.size() &&
        dimensions[0] == "record") {
      row[0] = std::max(row[0], fewestRecordsInChunk);
      // Small integers may leave no value free for the padding.
      if (!fill && sizeOf(type) < sizeof(int32_t))
        type = ScalarType::I32;
    }
    return {target,
            name,
            type,
            row,
            fill && fill->type == type ? fill->value : paddingOf(type),
            H5Pget_nfilters(Handle(H5Dget_create_plist(model))) > 0};
  }

  void addTimeAxis(const std::string &name, Handle values) {
    H5DSset_scale(values, name.c_str());
    if (H5Aexists(values, "axis") <= 0)
      writeLabel(values, "axis", "T");
    scales[name] = std::move(values);
  }

  /// A number that changes becomes a variable.
  void finishAttributes(int64_t frames, bool isRoot) {
    if (isRoot)
      attributes.try_emplace("Conventions")
          .first->second.try_emplace(
              0, Attribute::ofText("Conventions", "CF-1.8"));
    for (const auto &[name, values] : attributes) {
      const Attribute &first = values.begin()->second;
      if (name == "complete" || name == "time")
        continue;
      if (values.size() == 1 || first.isText()) {
        hdf5::writeAttribute(target, first);
        continue;
      }
      size_t most = 0;
      for (const auto &[frame, value] : values)
        most = std::max(most, value.numbers().size());
      std::string own = names.take(name);
      Shape row(most > 1, int64_t(most));
      Stacked made{Stack(target, own, ScalarType::F64, row)};
      if (most > 1)
        lengths[made.dimensions.emplace_back(names.take(own + "_index"))] =
            row[0];
      for (int64_t frame = values.begin()->first; frame < frames; ++frame) {
        auto numbers = std::prev(values.upper_bound(frame))->second.numbers();
        Patch box = {{frame, 1}, {0, std::ssize(numbers)}};
        box.resize(1 + row.size());
        if (!numbers.empty())
          made.stack.write(box, H5T_NATIVE_DOUBLE, numbers.data());
      }
      std::vector<Attribute> described;
      for (std::string leaf : {"units", "long_name", "standard_name"})
        if (auto found = attributes.extract(name + "_" + leaf))
          described.emplace_back(found.mapped().begin()->second).name = leaf;
      made.attributes = Attributes(std::move(described));
      variables.emplace(own, std::move(made));
    }
    if (recordCounts.empty())
      return;
    std::string name = names.take("record_count");
    Stacked counts{Stack(target, name, ScalarType::I64, {})};
    for (counts.frames = 0; counts.frames < frames; ++counts.frames)
      counts.stack.append(recordCounts[counts.frames]);
    variables.emplace(name, std::move(counts));
  }

  /// Those that move keep a row for each step, along a dimension of their own.
  void finishCoordinates() {
    for (const auto &[name, length] : lengths) {
      auto found = variables.find(name);
      if (found == variables.end() || !found->second.steady) {
        if (found != variables.end())
          moving.insert(name);
        scales[name] = makeBareDimension(
            target,
            found == variables.end() ? name : names.take(name + "_index"),
            length);
        continue;
      }
      const Stacked &own = found->second;
      ScalarType type = own.type.value_or(ScalarType::F64);
      H5Ldelete(target, name.c_str(), H5P_DEFAULT);
      Handle &scale = scales[name] =
          makeDataset(target, name, type, {uint64_t(length)});
      if (length > 0)
        H5Dwrite(scale, hdf5::typeFor(type), H5S_ALL, H5S_ALL, H5P_DEFAULT,
                 own.steady->data());
      H5DSset_scale(scale, name.c_str());
      writeAll(scale, own.attributes);
      variables.erase(found);
    }
  }

  void finishVariable(Stacked &variable, const std::string &axis,
                      int64_t frames) {
    Stack &stack = variable.stack;
    Shape whole = {frames};
    std::vector<Attribute> all;
    const Attribute *given = variable.attributes.find("coordinates");
    std::string coordinates(given ? given->text() : "");
    H5DSattach_scale(stack.dataset, scales.at(axis), 0);
    for (const std::string &name : variable.dimensions) {
      H5DSattach_scale(stack.dataset, scales.at(name), whole.size());
      whole.push_back(lengths.at(name));
      if (moving.contains(name))
        coordinates += " " + name;
    }
    stack.grow(whole);
    if (given)
      all.push_back(Attribute::ofText("coordinates", coordinates));
    appendAll(all, variable.attributes.all());
    ScalarType type = typeOfDataset(stack.dataset).value_or(ScalarType::F64);
    if ((variable.isRagged || variable.frames < frames) && !isFloat(type))
      all.push_back({"_FillValue", type, paddingOf(type)});
    writeAll(stack.dataset, Attributes(std::move(all)));
  }

  Handle target;
  Names names;
  std::map<std::string, Stacked> variables;
  std::map<std::string, GroupStacker> groups;
  /// Each by the first step that has each of its values.
  std::map<std::string, std::map<int64_t, Attribute>> attributes;
  std::map<std::string, int64_t> lengths;
  std::map<int64_t, int64_t> recordCounts;
  std::map<std::string, std::string> clockNames;
  std::map<std::string, Attributes> clockAttributes;
  std::map<std::string, Handle> scales;
  std::set<std::string> moving;
};

class NetCdfSeries final : public SeriesSink {
public:
  NetCdfSeries(hid_t target, Path scratch)
      : root(Handle(H5Gopen2(target, "/", H5P_DEFAULT))),
        scratch(std::move(scratch)) {}

  Status add(const StepContents &step, const Quantities &quantities) override {
    Handle alone = createOrderedFile(scratch);
    writeNetCdf(step, quantities, alone);
    if (std::optional<std::string> failure = hdf5::takeFailure())
      return Error{*failure};
    steps.push_back(step.step);
    areComplete.push_back(step.complete);
    times.push_back(step.number("time").value_or(NAN));
    // A double cannot hold nanoseconds since 1970.
    if (const Attribute *time = step.attributes.find("time");
        time && time->type == ScalarType::I64 && time->count() == 1)
      ticks.push_back(load<int64_t>(time->value.data(), 0));
    return root.add(alone, "/", std::ssize(steps) - 1);
  }

  Status finish() override {
    auto ofIntegers = [](const char *name, const std::vector<int64_t> &values) {
      return Attribute{
          name, ScalarType::I64,
          copyBytes(values.data(), values.size() * sizeof(int64_t))};
    };
    std::vector clocks = {ofIntegers("step", steps),
                          ofIntegers("complete", areComplete)};
    auto known = std::ranges::count_if(times, [](double t) { return t == t; });
    if (known > 0)
      clocks.insert(known == std::ssize(times) ? clocks.begin() : clocks.end(),
                    ticks.size() == times.size()
                        ? ofIntegers("time", ticks)
                        : Attribute::ofNumbers("time", times));
    root.finish(clocks, true);
    return {};
  }

private:
  GroupStacker root;
  const Path scratch;
  std::vector<int64_t> steps, areComplete, ticks;
  std::vector<double> times;
};

} // namespace

std::unique_ptr<SeriesSink> makeNetCdfSeries(hid_t target, Path scratch) {
  return std::make_unique<NetCdfSeries>(target, std::move(scratch));
}

} // namespace ds
