// netCDF by the CF conventions. Each index along the time axis is a step.
#include "runtime/model/Axes.h"
#include "runtime/model/Paths.h"
#include "runtime/store/import/Importers.h"
#include "runtime/store/import/NetCdfFile.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <cmath>

namespace ds {
namespace {

using NetCdfVariable = NetCdfFile::Variable;

/// A series may have more files than can be open, and is read in order.
Expected<const NetCdfFile *> keepOpen(const Path &path) {
  // Never closed, since the library may be gone before a destructor runs.
  static NetCdfFile *last = nullptr;
  if (!last || last->path != path) {
    delete std::exchange(last, nullptr);
    auto opened = NetCdfFile::open(path);
    if (!opened)
      return opened.error();
    last = opened->release();
  }
  return last;
}

/// All of a variable, but only one `frame` along the dimension `time`.
Patch boxOf(const NetCdfFile &file, const NetCdfVariable &variable, int time,
            int64_t frame) {
  return transformed(variable.dimensions, [&](int dimension) {
    return dimension == time ? Axis{frame, 1}
                             : Axis{0, file.dimensions.at(dimension).length};
  });
}

ElementReader readerOf(const Path &path, int time) {
  return [path, time](const InputField &field, const Patch &box,
                      std::byte *to) -> Status {
    Expected<const NetCdfFile *> file = keepOpen(path);
    if (!file)
      return file.error();
    auto found = (*file)->variables.find(field.field.name);
    if (found == (*file)->variables.end())
      return Error{"it has changed since it was opened"};
    const NetCdfVariable &variable = found->second;
    Patch whole = boxOf(**file, variable, time, field.frame.value_or(0));
    for (size_t d = 0, given = 0; d < whole.size() && given < box.size(); ++d)
      if (variable.dimensions[d] != time)
        whole[d] = box[given++];
    return (*file)->read(variable, whole, to);
  };
}

class CfReader {
public:
  CfReader(const NetCdfFile &file, bool allGrids)
      : file(file), time(findTime()) {
    if (!allGrids)
      findRecords();
  }

  ImportedSteps read() {
    InputAttributes lasting(model);
    for (const Attribute &each : file.attributes)
      if (each.name != "step" && each.name != "complete")
        lasting.put(each);
    for (const auto &[name, variable] : file.variables)
      describe(variable, lasting);
    for (const auto &[name, variable] : values)
      lasting.erase(name);
    lasting.finish();
    model.elements = readerOf(file.path, time);
    std::vector<InputFile> steps(time < 0 ? 1 : file.dimensions.at(time).length,
                                 model);
    for (int64_t frame = 0; InputFile &step : steps)
      if (Status read = readFrame(frame++, step); !read)
        return read.error();
    return steps;
  }

private:
  const NetCdfVariable *coordinatesOf(int dimension) const {
    auto found = file.variables.find(file.dimensions.at(dimension).name);
    return found != file.variables.end() &&
                   found->second.dimensions == std::vector{dimension}
               ? &found->second
               : nullptr;
  }

  static bool isTime(const NetCdfVariable &variable) {
    return variable.text("axis") == "T" ||
           variable.text("standard_name") == "time" ||
           variable.text("units").find(" since ") != std::string_view::npos;
  }

  /// Of several, that which most variables have. -1 if there is none.
  int findTime() const {
    std::map<int, std::pair<bool, int>> ranks;
    for (const auto &[name, variable] : file.variables)
      for (int id : variable.dimensions) {
        const NetCdfFile::Dimension &dimension = file.dimensions.at(id);
        std::string_view leaf = leafOf(dimension.name);
        const NetCdfVariable *ticks = coordinatesOf(id);
        bool isMarked = leaf == "time" || leaf == "Time" || leaf == "frame" ||
                        (ticks && isTime(*ticks));
        if (isMarked ||
            (dimension.isUnlimited && !countsRecords(id) &&
             id == variable.dimensions[0] && variable.dimensions.size() > 1))
          ranks[id] = {isMarked, ranks[id].second + 1};
      }
    auto best = std::ranges::max_element(
        ranks, {}, [](const auto &each) { return each.second; });
    // A file with nothing but curves against time is one step, or no field
    // would be left.
    bool hasFields =
        best != ranks.end() &&
        std::ranges::any_of(file.variables, [&](const auto &each) {
          const NetCdfVariable *ticks = coordinatesOf(best->first);
          return each.second.type &&
                 !axesOf(each.second, best->first).empty() &&
                 (!ticks || ticks->text("bounds") != leafOf(each.first));
        });
    return hasFields ? best->first : -1;
  }

  std::vector<int> axesOf(const NetCdfVariable &variable, int without) const {
    std::vector<int> axes = variable.dimensions;
    std::erase(axes, without);
    return axes;
  }

  /// It has no coordinates, and no variable has another axis in space.
  bool countsRecords(int id, int without = -1) const {
    return !coordinatesOf(id) &&
           std::ranges::all_of(file.variables, [&](const auto &each) {
             std::vector<int> axes = axesOf(each.second, without);
             if (!each.second.type || std::ranges::count(axes, id) == 0 ||
                 axes.size() == 1)
               return true;
             std::string_view last = leafOf(file.dimensions.at(axes[1]).name);
             return axes.size() == 2 && axes[0] == id &&
                    (last == "spatial" || last.starts_with("component"));
           });
  }

  /// Each group has one set of records: the longest that could be.
  void findRecords() {
    for (const auto &[id, dimension] : file.dimensions)
      if (id != time && countsRecords(id, time) &&
          std::ranges::any_of(file.variables, [&](const auto &each) {
            std::vector<int> axes = axesOf(each.second, time);
            return each.second.type && !isBoundsOfTime(each.second) &&
                   !axes.empty() && axes[0] == id;
          })) {
        int &best =
            records.try_emplace(std::string(groupOf(dimension.name)), id)
                .first->second;
        best = dimension.length > file.dimensions.at(best).length ? id : best;
      }
  }

  bool isBoundsOfTime(const NetCdfVariable &variable) const {
    const NetCdfVariable *ticks = time < 0 ? nullptr : coordinatesOf(time);
    return ticks && ticks->text("bounds") == leafOf(variable.name);
  }

  /// A variable with one value for each step becomes an attribute.
  void describe(const NetCdfVariable &variable, InputAttributes &attributes) {
    std::vector<int> axes = axesOf(variable, time);
    std::string name = variable.name;
    if (!variable.type || axes.size() > maxDims)
      return model.skipped.push_back("the variable " + quote(name) +
                                     " is not an array of numbers");
    if (axes.empty() || isBoundsOfTime(variable)) {
      if (time >= 0 && &variable == coordinatesOf(time) && name != "step" &&
          !file.variables.contains("time"))
        name = "time";
      values[name] = &variable;
      if (name == "step" || name == "complete")
        return;
    } else {
      addField(variable, axes, attributes);
    }
    for (const Attribute &each : variable.attributes)
      if (each.name == "coordinates")
        attributes.put(Attribute::ofText(childOf(name, each.name),
                                         withoutScalars(each.text())));
      else if (each.name != "dimensions" &&
               !(values.contains(name) &&
                 std::ranges::count(encodingAttributes, each.name) > 0))
        attributes.put({childOf(name, each.name), each.type, each.value});
  }

  /// Of a list of variables, those that are fields.
  std::string withoutScalars(std::string_view list) const {
    AxisNames names = splitAxisNames(list);
    std::erase_if(names, [&](const std::string &name) {
      auto found = file.variables.find(name);
      return found != file.variables.end() &&
             axesOf(found->second, time).empty();
    });
    return join(names, " ");
  }

  void addField(const NetCdfVariable &variable, const std::vector<int> &axes,
                InputAttributes &attributes) {
    auto own = records.find(std::string(groupOf(variable.name)));
    bool isRecords = own != records.end() && own->second == axes[0];
    InputField &field = model.fields.emplace_back(importedField(
        {variable.name, variable.type.value_or(ScalarType::F64)},
        transformed(axes,
                    [&](int id) { return file.dimensions.at(id).length; }),
        isRecords ? std::optional(own->first) : std::nullopt));
    if (axes.size() < variable.dimensions.size())
      field.frame = 0;
    auto labels = transformed(axes, [&](int id) {
      return std::string(leafOf(file.dimensions.at(id).name));
    });
    if (!isRecords)
      attributes.put(
          Attribute::ofText(variable.name + "/dimensions", join(labels, " ")));
  }

  Status readFrame(int64_t frame, InputFile &step) const {
    for (InputField &field : step.fields)
      if (field.frame)
        field.frame = frame;
    std::vector<Attribute> own;
    for (const auto &[name, variable] : values) {
      Patch box = boxOf(file, *variable, time, frame);
      ScalarType type = variable->type.value_or(ScalarType::F64);
      Attribute value{
          name, type,
          Bytes((box.empty() ? 1 : ownedCells(box)) * sizeOf(type))};
      if (Status read = file.read(*variable, box, value.value.data()); !read)
        return read;
      std::vector<double> numbers = meaningOf(value, *variable);
      if (name == "complete")
        step.complete = numbers != std::vector{0.0};
      else if (name != "step")
        own.push_back(numbers == value.numbers()
                          ? value
                          : Attribute::ofNumbers(name, numbers));
      else if (!isFloat(type) && numbers[0] >= 0 && numbers[0] < 0x1p53)
        step.step = int64_t(numbers[0]);
    }
    step.attributes = Attributes(std::move(own));
    step.attributes.lasting = model.attributes.changing;
    return {};
  }

  /// An operator unpacks fields, but not attributes.
  static std::vector<double> meaningOf(const Attribute &value,
                                       const NetCdfVariable &variable) {
    Attributes given(variable.attributes);
    auto numberOf = [&](const char *name, double usual) {
      const Attribute *found = given.find(name);
      return found && !found->numbers().empty() ? found->numbers()[0] : usual;
    };
    return transformed(value.numbers(), [&](double stored) {
      return stored == numberOf("_FillValue", NAN) ||
                     stored == numberOf("missing_value", NAN)
                 ? NAN
                 : stored * numberOf("scale_factor", 1) +
                       numberOf("add_offset", 0);
    });
  }

  const NetCdfFile &file;
  const int time;
  std::map<std::string, int> records; ///< Each group's dimension.
  std::map<std::string, const NetCdfVariable *> values;
  InputFile model;
};

} // namespace

ImportedSteps importNetCdf(const Path &path, const InputOptions &options) {
  Expected<const NetCdfFile *> file = keepOpen(path);
  if (!file)
    return file.error();
  return CfReader(**file, options.allGrids).read();
}

} // namespace ds
