#include "runtime/store/export/Geometry.h"

#include "runtime/model/Axes.h"
#include "runtime/model/Paths.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <cmath>

namespace ds {
namespace {

using Places = std::vector<size_t>;

/// How far from even, in cells, coordinates may be and still count as even.
constexpr double evenTolerance = 1e-4;

std::string defaultLabel(size_t d, size_t dims) {
  return dims - d <= spaceDims ? std::string(1, "xyz"[dims - 1 - d])
                               : "dim" + std::to_string(d);
}

/// Where each name is among `all`. Empty unless they are all there.
Places placesAmong(const AxisNames &names, const AxisNames &all) {
  Places places;
  for (const std::string &name : names)
    places.push_back(std::ranges::find(all, name) - all.begin());
  return std::ranges::count(places, all.size()) > 0 ? Places() : places;
}

/// Adds each way to find `lengths` in `shape`, in order, that starts as
/// `found`.
void matchLengths(const Shape &lengths, const Shape &shape, const Places &found,
                  std::set<Places> &ways) {
  if (found.size() == lengths.size()) {
    ways.insert(found);
    return;
  }
  for (size_t d = found.empty() ? 0 : found.back() + 1; d < shape.size(); ++d)
    if (Places more = found; shape[d] == lengths[found.size()]) {
      more.push_back(d);
      matchLengths(lengths, shape, more, ways);
    }
}

void setPlaces(GridAxis &axis, std::vector<double> places) {
  if (places.empty())
    return;
  axis.first = places[0];
  axis.spacing = places.size() == 1
                     ? 1
                     : (places.back() - places[0]) / double(places.size() - 1);
  for (size_t i = 0; i < places.size(); ++i)
    if (!(std::abs(places[i] - axis.at(int64_t(i))) <=
          evenTolerance * std::abs(axis.spacing))) {
      axis.uneven = std::move(places);
      return;
    }
}

} // namespace

/// What the attributes say of a grid as it was before any slice.
class Geometry::Uncut {
public:
  /// `field` is a grid, or the `cell` of records that were taken from one.
  Uncut(const StepContents &step, const StoredField &field)
      : cut(field.cut), step(step), field(field), name(field.field.name),
        isGrid(field.kind == FieldKind::Grid) {
    for (size_t d = 0; field.cut.empty() && d < field.shape.size(); ++d)
      cut.push_back({.count = field.shape[d]});
    if (!isGrid)
      cut.assign(field.field.components, {});
    if (const Attribute *given = own("dimensions"))
      names = splitAxisNames(given->text());
    else if (const Attribute *labels =
                 step.attributes.nearest(name, "axisLabels"))
      names = inMeshOrder(splitAxisNames(labels->text()));
    if (names.size() != cut.size())
      names.clear();
    componentPlace = findComponentPlace();
    if (componentPlace && !names.empty())
      names.erase(names.begin() + ptrdiff_t(*componentPlace));
  }

  /// Without their counts, and without the axis of the components.
  Expected<std::vector<GridAxis>> axes() const {
    std::vector<GridAxis> axes;
    for (size_t d = 0; d < dims(); ++d)
      axes.push_back({names.empty() ? defaultLabel(d, dims()) : names[d]});
    for (auto [leaf, member] : {std::pair{"origin", &GridAxis::first},
                                {"spacing", &GridAxis::spacing}}) {
      std::vector<double> values = numbers(leaf);
      if (values.size() == 1 && member == &GridAxis::spacing)
        values.resize(dims(), values[0]);
      if (componentPlace && values.size() == cut.size())
        values.erase(values.begin() + ptrdiff_t(*componentPlace));
      if (values.size() <= dims()) {
        for (size_t d = 0; d < values.size(); ++d)
          axes[dims() - values.size() + d].*member = values[d];
        continue;
      }
      Expected<Places> places = placesIn(values.size(), leaf);
      if (!places)
        return places.error();
      for (size_t d = 0; d < places->size(); ++d) {
        axes[d].*member = values[(*places)[d]];
        if (names.empty())
          axes[d].label = defaultLabel((*places)[d], values.size());
      }
    }
    return axes;
  }

  /// The nearest field of that name, if any. In openPMD, `E/z` is a component.
  const StoredField *coordinatesOf(const std::string &axis) const {
    for (std::string_view above = name; !names.empty() && !above.empty();) {
      above = parentOf(above);
      if (const StoredField *found = step.find(childOf(above, axis));
          found && found->shape.size() == 1 && found->field.components == 1 &&
          !step.attributes.nearest(found->field.name, "unitDimension") &&
          !mayBeParticles(*found))
        return found;
    }
    return nullptr;
  }

  Cut cut;
  AxisNames names; ///< Empty if it has none.
  std::optional<size_t> componentPlace;

private:
  size_t dims() const { return cut.size() - componentPlace.has_value(); }

  /// Records called `x` are coordinates only if their group has nothing else,
  /// and they have the length of an axis. A slice hides that length.
  bool mayBeParticles(const StoredField &records) const {
    size_t fields = 0;
    for (const StoredField *other : step.fields) {
      if (!records.group || other->group != records.group)
        continue;
      if (std::ranges::count(names, leafOf(other->field.name)) == 0)
        return true;
      ++fields;
    }
    return records.group && (field.cut.empty() || fields > 1) &&
           std::ranges::count(cut, records.shape[0], &CutAxis::count) == 0;
  }

  const Attribute *own(const std::string &leaf) const {
    const Attribute *found = isGrid && field.cut.empty()
                                 ? nullptr
                                 : step.attributes.find(name, "uncut_" + leaf);
    found = found ? found : step.attributes.nearest(name, leaf);
    return found && found->isText() == (leaf == "dimensions") ? found : nullptr;
  }

  /// The grid's own, or its group's, or else the step's.
  std::vector<double> numbers(const std::string &leaf) const {
    if (const Attribute *given = own(leaf))
      return given->numbers();
    if (std::vector<double> ofMesh = meshNumbers(leaf); !ofMesh.empty())
      return ofMesh;
    const Attribute *given = step.attributes.find(leaf);
    return given ? given->numbers() : std::vector<double>();
  }

  /// The same from openPMD's attributes, which `ds apply` only carries along.
  std::vector<double> meshNumbers(const std::string &leaf) const {
    auto listed = [&](const char *key, size_t count, double usual) {
      const Attribute *given = step.attributes.nearest(name, key);
      std::vector<double> values;
      if (given)
        values = given->numbers();
      values.resize(count, values.size() == 1 ? values[0] : usual);
      return values;
    };
    const Attribute *given = step.attributes.nearest(name, "gridSpacing");
    size_t count = given ? given->numbers().size() : 0;
    std::vector<double> values = listed("gridSpacing", count, 1),
                        unit = listed("gridUnitSI", count, 1),
                        offset = listed("gridGlobalOffset", count, 0),
                        position = listed("position", count, 0);
    for (size_t d = 0; d < count; ++d)
      values[d] =
          unit[d] *
          (leaf == "origin" ? offset[d] + position[d] * values[d] : values[d]);
    return inMeshOrder(std::move(values));
  }

  template <class T>
  std::vector<T> inMeshOrder(std::vector<T> listed) const {
    if (const Attribute *order = step.attributes.nearest(name, "dataOrder");
        order && order->text() == "F")
      std::ranges::reverse(listed);
    return listed;
  }

  /// The axis that is so named; or else the shorter outer one, if `origin` or
  /// `spacing` has no number for it.
  std::optional<size_t> findComponentPlace() const {
    if (!isGrid || cut.size() == 1 || field.field.components != 1)
      return std::nullopt;
    size_t place = std::ranges::find(names, componentAxis) - names.begin();
    if (place == names.size()) {
      auto isShort = [&](const char *leaf) {
        return (own(leaf) || cut.size() == spaceDims + 1) && cut.size() > 2 &&
               numbers(leaf).size() + 1 == cut.size();
      };
      if (!names.empty() || !(isShort("origin") || isShort("spacing")))
        return std::nullopt;
      place = cut.front().count < cut.back().count ? 0 : cut.size() - 1;
    }
    // Once it is cut, its components are no longer x, y and z.
    const CutAxis &axis = cut[place];
    return axis == CutAxis{.count = axis.count} && axis.count > 0 &&
                   axis.count <= maxAxisComponents
               ? std::optional(place)
               : std::nullopt;
  }

  /// Which of `count` axes are this grid's. None if it lies along others.
  Expected<Places> placesIn(size_t count, const std::string &leaf) const {
    Shape lengths = field.shape;
    if (componentPlace && field.cut.empty())
      lengths.erase(lengths.begin() + ptrdiff_t(*componentPlace));
    std::set<Places> ways;
    bool hasOtherNames = false;
    for (const StoredField *each : step.fields) {
      if (each->kind != FieldKind::Grid)
        continue;
      Uncut other(step, *each);
      if (other.dims() != count)
        continue;
      if (!names.empty() && !other.names.empty()) {
        if (Places named = placesAmong(names, other.names); !named.empty())
          return named;
        hasOtherNames = true;
      } else if (isGrid && field.cut.empty() && each->cut.empty() &&
                 !other.componentPlace) {
        std::set<Places> more;
        matchLengths(lengths, each->shape, {}, more);
        // A staggered grid may fit in ways that another rules out.
        std::set<Places> both;
        std::ranges::set_intersection(ways, more,
                                      std::inserter(both, both.end()));
        ways.merge(more);
        if (!both.empty())
          ways = std::move(both);
      }
    }
    Places last = countTo(count);
    Places named = placesAmong(names, transformed(last, [&](size_t d) {
                                 return defaultLabel(d, count);
                               }));
    if (!named.empty() || hasOtherNames)
      return named;
    last.erase(last.begin(), last.end() - ptrdiff_t(dims()));
    if (ways.empty() || ways.contains(last))
      return last;
    if (ways.size() == 1)
      return *ways.begin();
    return Error{quote(leaf) + " has " + plural(count, "number") +
                 ", and it is unclear which are for the grid " + quote(name) +
                 " of shape " + describe(field.shape) + "; put " +
                 quote(childOf(name, "dimensions")) + " or " +
                 quote(childOf(name, leaf))};
  }

  const StepContents &step;
  const StoredField &field;
  const std::string &name;
  const bool isGrid;
};

std::vector<double> GridAxis::places() const {
  return transformed(countTo(count), [&](int64_t cell) { return at(cell); });
}

std::vector<size_t> directionsOf(const std::vector<std::string> &labels) {
  Places directions = placesAmong(labels, {"x", "y", "z"});
  if (std::set(directions.begin(), directions.end()).size() == labels.size())
    return directions;
  directions = countTo(labels.size());
  std::ranges::reverse(directions);
  return directions;
}

Geometry::Geometry(const StepContents &step) : step(step) {
  for (const StoredField *field : step.fields)
    if (field->kind == FieldKind::Grid ||
        leafOf(field->field.name) == cellFieldName)
      for (Uncut uncut(step, *field); const std::string &axis : uncut.names)
        if (const StoredField *found = uncut.coordinatesOf(axis))
          coordinateFields.insert(found);
}

Expected<GridFrame> Geometry::frameOf(const StoredField &grid) const {
  Uncut uncut(step, grid);
  Expected<std::vector<GridAxis>> axes = uncut.axes();
  if (!axes)
    return axes.error();
  GridFrame frame{std::move(*axes)};
  auto axis = frame.axes.begin();
  size_t stored = 0;
  for (size_t d = 0; d < uncut.cut.size(); ++d) {
    const CutAxis &cut = uncut.cut[d];
    if (d == uncut.componentPlace) {
      frame.componentDim = stored++;
      continue;
    }
    axis->first += axis->spacing * double(cut.start);
    axis->spacing *= double(cut.step);
    axis->count = 1;
    if (!cut.dropped && stored < grid.shape.size()) {
      axis->count = grid.shape[stored];
      axis->stored = stored++;
    }
    axis->isUnplaced =
        !uncut.names.empty() && !uncut.coordinatesOf(axis->label) &&
        axis->label != "x" && axis->label != "y" && axis->label != "z" &&
        std::ranges::none_of(
            std::array{"origin", "spacing"}, [&](const char *leaf) {
              return step.attributes.find(leaf) ||
                     step.attributes.nearest(grid.field.name, leaf);
            });
    if (const StoredField *given = uncut.coordinatesOf(axis->label)) {
      std::vector<double> places =
          step.source.readAll(step.meaning({given}, given->field.name));
      auto length = int64_t(places.size());
      if (length == axis->count) {
        axis->coordinates = given;
        setPlaces(*axis, std::move(places));
      } else if (given->cut.empty() && !grid.cut.empty() &&
                 cut.start + (axis->count - 1) * cut.step < length) {
        setPlaces(*axis, transformed(countTo(axis->count), [&](int64_t i) {
          return places[cut.start + i * cut.step];
        }));
      }
    }
    ++axis;
  }
  return frame;
}

Expected<std::vector<Column>>
Geometry::placesOf(const StoredField &cell) const {
  Uncut uncut(step, cell);
  Expected<std::vector<GridAxis>> axes = uncut.axes();
  if (!axes)
    return axes.error();
  Places directions = directionsOf(transformed(*axes, &GridAxis::label));
  std::vector<Column> places(std::ranges::max(directions) + 1);
  for (uint32_t d = 0; d < axes->size(); ++d) {
    const GridAxis &axis = (*axes)[d];
    Column &place = places[directions[d]] = {.field = &cell,
                                             .component = d,
                                             .scale = axis.spacing,
                                             .offset = axis.first};
    if (const StoredField *given = uncut.coordinatesOf(axis.label)) {
      CutAxis cut = given->cut.empty() ? CutAxis() : given->cut[0];
      place.table =
          step.source.readAll(step.meaning({given}, given->field.name));
      place.scale = 1 / double(cut.step);
      place.offset = double(-cut.start) / double(cut.step);
    }
  }
  return places;
}

} // namespace ds
