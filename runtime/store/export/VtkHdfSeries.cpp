// VTKHDF with time values. Each step has its own points and coordinates, but an
// image's place and the sets of arrays are the same in all.
#include "runtime/store/export/FieldCopy.h"
#include "runtime/store/export/SeriesFormats.h"
#include "runtime/store/export/Stack.h"
#include "runtime/store/export/VtkHdf.h"
#include "runtime/store/read/InputAttributes.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <cmath>
#include <deque>

namespace ds {
namespace {

using hdf5::Handle;

std::vector<Attribute> layoutOf(hid_t group) {
  std::vector<Attribute> all;
  for (const std::string &name : hdf5::listAttributes(group))
    if (std::optional<Attribute> read = readAttribute(group, name))
      all.push_back(std::move(*read));
  return all;
}

/// One of VTK's data sets, over all steps.
class PieceStacker {
public:
  /// `path` is the same in the series as in each step's file.
  PieceStacker(hid_t model, std::string path, Handle target)
      : path(std::move(path)), target(std::move(target)),
        layout(layoutOf(open(model, ""))), arrays(arraysOf(model)) {
    for (const Attribute &each : layout)
      if (each.isText())
        writeLabel(this->target, each.name, type = each.text());
      else
        writeValues(this->target, each.name, hdf5::typeFor(each.type),
                    each.count(), each.value.data());
  }

  Status add(hid_t file) {
    if (layoutOf(open(file, "")) != layout)
      return Error{"a grid has moved or changed its shape, which a VTKHDF "
                   "series cannot hold; leave out --series"};
    if (arraysOf(file) != arrays)
      return Error{"its fields are not those of the first step, which a VTKHDF "
                   "series cannot hold; leave out --series"};
    bool isPoints = type == "PolyData";
    if (isPoints)
      addCells(file);
    if (hdf5::exists(file, path + "/Points"))
      copy(file, "Points", "Steps/PointOffsets", isPoints);
    for (std::string axis : {"XCoordinates", "YCoordinates", "ZCoordinates"})
      if (hdf5::exists(file, path + "/" + axis))
        copy(file, axis, "Steps/" + axis + "Offsets", true);
    for (const auto &[name, form] : arrays)
      copy(file, "PointData/" + name, "Steps/PointDataOffsets/" + name,
           isPoints);
    ++frames;
    return {};
  }

private:
  /// A type, and for records the shape of one.
  using Arrays =
      std::map<std::string, std::pair<std::optional<ScalarType>, Shape>>;

  Handle open(hid_t file, const std::string &name) const {
    return Handle(H5Oopen(file, (path + "/" + name).c_str(), H5P_DEFAULT));
  }

  Arrays arraysOf(hid_t file) const {
    Arrays all;
    for (const std::string &name : hdf5::listLinks(file, path + "/PointData")) {
      Handle array = open(file, "PointData/" + name);
      Shape shape = shapeOfDataset(array);
      all[name] = {typeOfDataset(array), {shape.begin() + 1, shape.end()}};
    }
    return all;
  }

  Stack &table(const std::string &name, const Shape &row = {}) {
    if (!stacks.contains(name))
      hdf5::makeParents(target, name);
    return stacks.try_emplace(name, target, name, ScalarType::I64, row)
        .first->second;
  }

  /// Notes in `offsets`, if that is named, where this step's part begins.
  void copy(hid_t file, const std::string &name, const std::string &offsets,
            bool joinsRows) {
    Handle from = open(file, name);
    if (!stacks.contains(name)) {
      hdf5::makeParents(target, name);
      stacks.emplace(name, Stack::like(from, target, name, joinsRows));
    }
    Stack &stack = stacks.at(name);
    if (!offsets.empty())
      table(offsets).append(stack.shape[0]);
    joinsRows ? stack.appendRows(from) : stack.setFrame(frames, from);
  }

  void addCells(hid_t file) {
    table("Steps/PartOffsets").append(frames);
    table("Steps/NumberOfParts").append(int64_t{1});
    const std::array<int64_t, 4> offsets = {vertices};
    for (const char *name :
         {"Steps/CellOffsets", "Steps/ConnectivityIdOffsets"})
      table(name, {4}).write({{frames, 1}, {0, 4}}, H5T_NATIVE_INT64,
                             offsets.data());
    copy(file, "NumberOfPoints", "", true);
    for (std::string kind : {"Vertices/", "Lines/", "Polygons/", "Strips/"}) {
      for (const char *name :
           {"NumberOfCells", "NumberOfConnectivityIds", "Offsets"})
        copy(file, kind + name, "", true);
      // In a step alone it has one more than is read, being the offsets too.
      copy(file, kind + "Connectivity", "", true);
      --stacks.at(kind + "Connectivity").shape[0];
    }
    vertices = stacks.at("Vertices/Connectivity").shape[0];
  }

  const std::string path;
  Handle target;
  const std::vector<Attribute> layout;
  const Arrays arrays;
  std::string type;
  std::map<std::string, Stack> stacks;
  int64_t frames = 0, vertices = 0;
};

class VtkHdfSeries final : public SeriesSink {
public:
  VtkHdfSeries(hid_t target, Path scratch)
      : target(target), scratch(std::move(scratch)) {}

  Status add(const StepContents &step, const Quantities &quantities) override {
    if (step.fields.empty()) {
      warnings.emplace_back("steps with no fields are left out");
      return {};
    }
    Handle alone = createOrderedFile(scratch);
    std::ranges::copy(writeVtkHdf(step, quantities, alone),
                      std::back_inserter(warnings));
    if (std::optional<std::string> failure = hdf5::takeFailure())
      return Error{*failure};
    auto blocks = hdf5::exists(alone, "/VTKHDF/Assembly")
                      ? hdf5::listLinks(alone, "/VTKHDF/Assembly")
                      : std::vector<std::string>();
    if (steps.empty())
      begin(alone, blockNames = blocks);
    if (blocks != blockNames)
      return Error{
          "its grids and groups are not those of the first step, which "
          "a VTKHDF series cannot hold; leave out --series"};
    steps.push_back(double(step.step));
    times.push_back(step.number("time").value_or(NAN));
    for (PieceStacker &piece : pieces)
      if (Status added = piece.add(alone); !added)
        return added;
    return {};
  }

  Status finish() override {
    if (steps.empty())
      return Error{"no step has a field"};
    // VTK finds a step by its time.
    bool timesRise = times[0] == times[0] &&
                     std::ranges::adjacent_find(times, [](double a, double b) {
                       return !(a < b);
                     }) == times.end();
    // A set of blocks needs them at its root too.
    blockNames.emplace_back(".");
    for (const std::string &name : blockNames) {
      Handle piece(H5Gopen2(target, ("/VTKHDF/" + name).c_str(), H5P_DEFAULT));
      hdf5::makeParents(piece, "Steps/Values");
      writeList(piece, "Steps/Values", ScalarType::F64,
                timesRise ? times : steps);
      hdf5::writeAttribute(Handle(H5Gopen2(piece, "Steps", H5P_DEFAULT)),
                           "NSteps", int64_t(steps.size()));
    }
    return {};
  }

private:
  void begin(hid_t model, const std::vector<std::string> &blocks) {
    Handle root = makeOrderedGroup(target, "VTKHDF");
    if (blocks.empty()) {
      pieces.emplace_back(model, "/VTKHDF", std::move(root));
      return;
    }
    Handle assembly = beginComposite(root);
    for (const std::string &name : blocks)
      pieces.emplace_back(model, "/VTKHDF/" + name,
                          addBlock(root, assembly, name));
  }

  const hid_t target;
  const Path scratch;
  std::vector<std::string> blockNames;
  std::deque<PieceStacker> pieces;
  std::vector<double> steps, times;
};

} // namespace

std::unique_ptr<SeriesSink> makeVtkHdfSeries(hid_t target, Path scratch) {
  return std::make_unique<VtkHdfSeries>(target, std::move(scratch));
}

} // namespace ds
