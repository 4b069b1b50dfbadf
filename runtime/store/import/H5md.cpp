// An H5MD trajectory. Each step at which any particles' element was sampled is
// a step, with the elements that were sampled then and those that never change.
#include "runtime/model/Paths.h"
#include "runtime/model/PeriodicCell.h"
#include "runtime/store/import/Importers.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <sstream>

namespace ds {
namespace {

using hdf5::Handle;

std::vector<uint64_t> extentsOf(hid_t dataset) {
  return hdf5::shapeOf(Handle(H5Dget_space(dataset)));
}

/// Data that may change in time.
class Element {
public:
  /// Absent if the path has something else.
  static std::optional<Element> at(hid_t file, const std::string &path) {
    Handle object(H5Oopen(file, path.c_str(), H5P_DEFAULT));
    if (H5Iget_type(object) == H5I_DATASET)
      return Element(file, path, path);
    if (!hdf5::exists(file, path + "/value") ||
        !hdf5::exists(file, path + "/step"))
      return std::nullopt;
    Element element(file, path, path + "/value");
    std::vector<uint64_t> shape = extentsOf(element.open());
    size_t count = shape.empty() ? 0 : shape[0];
    element.steps = element.readClock<int64_t>("step", H5T_NATIVE_INT64, count);
    if (hdf5::exists(file, path + "/time"))
      element.times =
          element.readClock<double>("time", H5T_NATIVE_DOUBLE, count);
    // A step that was written twice is two frames.
    std::map<int64_t, size_t> repeats;
    for (size_t i = 0; i < element.steps.size(); ++i)
      element.frames[{element.steps[i], repeats[element.steps[i]]++}] =
          int64_t(i);
    return element;
  }

  Handle open() const {
    return Handle(H5Dopen2(file, dataset.c_str(), H5P_DEFAULT));
  }
  bool changes() const { return dataset != path; }

  /// Of one frame. None unless they are few enough for an attribute.
  std::vector<double> numbers(std::optional<int64_t> frame) const {
    Handle values = open();
    std::vector<uint64_t> shape = extentsOf(values);
    Patch box = wholeOf({shape.begin(), shape.end()});
    if (frame)
      box[0] = {*frame, 1};
    if (!hdf5::scalarTypeOf(Handle(H5Dget_type(values))) ||
        ownedCells(box) > maxAttributeBytes / sizeof(double))
      return {};
    std::vector<double> all(box.empty() ? 1 : ownedCells(box));
    if (box.empty())
      hdf5::readDataset(values, H5T_NATIVE_DOUBLE, all.data());
    else if (!all.empty())
      hdf5::readBox(values, H5T_NATIVE_DOUBLE, box, all.data());
    return all;
  }

  /// A step, and how often it has come before.
  using Moment = std::pair<int64_t, size_t>;

  hid_t file;
  std::string path, dataset;
  std::vector<int64_t> steps;
  std::vector<double> times;
  std::map<Moment, int64_t> frames;

private:
  Element(hid_t file, std::string path, std::string dataset)
      : file(file), path(std::move(path)), dataset(std::move(dataset)) {}

  /// A scalar is the interval between samples.
  template <class T>
  std::vector<T> readClock(const std::string &name, hid_t type,
                           size_t count) const {
    std::vector<T> ticks = hdf5::readTable<T>(file, path + "/" + name, type);
    Handle clock(H5Dopen2(file, (path + "/" + name).c_str(), H5P_DEFAULT));
    if (!extentsOf(clock).empty() || ticks.empty()) {
      ticks.resize(std::min(ticks.size(), count));
      return ticks;
    }
    T offset = 0;
    if (H5Aexists(clock, "offset") > 0)
      if (auto given = readAttribute(clock, "offset");
          given && given->numbers().size() == 1)
        offset = T(given->numbers()[0]);
    return transformed(countTo(count),
                       [&](size_t i) { return offset + T(i) * ticks[0]; });
  }
};

class TrajectoryReader {
public:
  explicit TrajectoryReader(hid_t file) : file(file) {
    for (const std::string &group : linksOf("/particles")) {
      collect("/particles/" + group, group, particles);
      if (std::string edges = "/particles/" + group + "/box/edges";
          hdf5::exists(file, edges))
        if (std::optional<Element> box = Element::at(file, edges))
          boxes.emplace(group, std::move(*box));
    }
    collect("/observables", "", observables);
  }

  ImportedSteps read() {
    std::vector<InputFile> steps;
    for (Element::Moment moment : listMoments()) {
      InputFile &step = steps.emplace_back();
      step.step = moment.first;
      InputAttributes attributes(step);
      for (const auto &[name, element] : particles)
        if (Status added = addField(name, element, moment, step, attributes);
            !added)
          return added.error();
      for (const auto &[name, element] : observables)
        if (auto values = numbersAt(element, moment); !values.empty())
          attributes.put(Attribute::ofNumbers(name, values));
      for (const auto &[group, edges] : boxes)
        addCell(group, numbersAt(edges, moment), step, attributes);
      attributes.finish();
    }
    return steps;
  }

private:
  using Elements = std::map<std::string, Element>;

  std::vector<std::string> linksOf(const std::string &group) const {
    return hdf5::exists(file, group) ? hdf5::listLinks(file, group)
                                     : std::vector<std::string>();
  }

  void collect(const std::string &group, const std::string &owner,
               Elements &to) const {
    for (const std::string &leaf : linksOf(group)) {
      std::string name = childOf(owner, leaf), path = childOf(group, leaf);
      if (leaf == "box" || !checkFieldName(name) || name == "step" ||
          name == "complete")
        continue;
      if (std::optional<Element> element = Element::at(file, path))
        to.emplace(name, std::move(*element));
      else
        collect(path, name, to);
    }
  }

  /// In the file's order, if one element has them all.
  std::vector<Element::Moment> listMoments() const {
    std::map<Element::Moment, int64_t> all;
    const Element *fullest = nullptr;
    for (const auto &[name, element] : particles) {
      all.insert(element.frames.begin(), element.frames.end());
      if (!fullest || element.frames.size() > fullest->frames.size())
        fullest = &element;
    }
    if (fullest && all.empty())
      return {{0, 0}};
    std::vector<Element::Moment> moments = keysOf(all);
    if (fullest && fullest->frames.size() == all.size())
      std::ranges::sort(moments, {}, [&](Element::Moment moment) {
        return fullest->frames.at(moment);
      });
    return moments;
  }

  static std::vector<double> numbersAt(const Element &element,
                                       Element::Moment moment) {
    if (!element.changes())
      return element.numbers({});
    auto frame = element.frames.find(moment);
    return frame == element.frames.end() ? std::vector<double>()
                                         : element.numbers(frame->second);
  }

  static void addUnit(hid_t dataset, const std::string &name,
                      InputAttributes &attributes) {
    if (H5Aexists(dataset, "unit") > 0)
      if (std::optional<Attribute> unit = readAttribute(dataset, "unit"))
        attributes.put(Attribute::ofText(name + "/units", unit->text()));
  }

  Status addField(const std::string &name, const Element &element,
                  Element::Moment moment, InputFile &step,
                  InputAttributes &attributes) const {
    std::optional<int64_t> frame;
    if (element.frames.contains(moment))
      frame = element.frames.at(moment);
    else if (element.changes())
      return {};
    Expected<bool> added = importDataset(
        file, element.dataset, name, std::string(groupOf(name)), step, frame);
    if (!added || !*added)
      return added ? Status() : added.error();
    Handle dataset = element.open();
    addUnit(dataset, name, attributes);
    if (leafOf(name) == "id")
      markAbsent(dataset, step.fields.back().field, attributes);
    if (frame && *frame < std::ssize(element.times) &&
        !attributes.find("time")) {
      attributes.put(Attribute::ofNumbers("time", {&element.times[*frame], 1}));
      addUnit(
          Handle(H5Dopen2(file, (element.path + "/time").c_str(), H5P_DEFAULT)),
          "time", attributes);
    }
    return {};
  }

  /// The fill value of `id` stands for a place that has no particle.
  static void markAbsent(hid_t dataset, const Field &id,
                         InputAttributes &attributes) {
    Handle properties(H5Dget_create_plist(dataset));
    H5D_fill_value_t kind{};
    H5Pfill_value_defined(properties, &kind);
    if (kind != H5D_FILL_VALUE_USER_DEFINED)
      return;
    Attribute fill{id.name + "/_FillValue", id.type, Bytes(sizeOf(id.type))};
    H5Pget_fill_value(properties, hdf5::typeFor(id.type), fill.value.data());
    attributes.put(std::move(fill));
  }

  /// `edges` has a length for each axis, or a row for each edge.
  void addCell(const std::string &group, const std::vector<double> &edges,
               InputFile &step, InputAttributes &attributes) const {
    if (edges.empty())
      return;
    bool hasRows = edges.size() > 3;
    size_t dims = edges.size() == 4 ? 2 : std::min<size_t>(edges.size(), 3);
    std::array<PeriodicCell::Vector, 3> rows{{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};
    for (size_t i = 0; i < std::min<size_t>(edges.size(), 9); ++i)
      rows[hasRows ? i / dims : i][i % dims] = edges[i];
    if ((hasRows && edges.size() != dims * dims) || rows[0][1] != 0 ||
        rows[0][2] != 0 || rows[1][2] != 0 ||
        !(rows[0][0] > 0 && rows[1][1] > 0 && rows[2][2] > 0))
      return step.skipped.push_back(
          "the box of " + quote(group) +
          " does not have its first edge along x and its second in the xy "
          "plane");
    PeriodicCell cell{.hi = {rows[0][0], rows[1][1], rows[2][2]},
                      .tilt = {rows[1][0], rows[2][0], rows[2][1]}};
    Handle box(
        H5Oopen(file, ("/particles/" + group + "/box").c_str(), H5P_DEFAULT));
    std::optional<Attribute> boundary = H5Aexists(box, "boundary") > 0
                                            ? readAttribute(box, "boundary")
                                            : std::nullopt;
    std::istringstream kinds(std::string(boundary ? boundary->text() : ""));
    for (size_t d = 0; d < dims; ++d) {
      std::string kind;
      kinds >> kind;
      cell.isPeriodic[d] = kind != "none";
    }
    // The standard has no corner, so `ds convert` writes it as an observable.
    if (const Attribute *corner = attributes.find("cell_lo");
        corner && corner->count() == cell.lo.size())
      for (size_t d = 0; d < cell.lo.size(); ++d)
        cell.hi[d] += cell.lo[d] = corner->numbers()[d];
    for (Attribute attribute : cell.asAttributes().all()) {
      attribute.name = childOf(boxes.size() > 1 ? group : "", attribute.name);
      attributes.put(std::move(attribute));
    }
  }

  const hid_t file;
  Elements particles, observables, boxes;
};

} // namespace

ImportedSteps importH5md(hid_t file) { return TrajectoryReader(file).read(); }

} // namespace ds
