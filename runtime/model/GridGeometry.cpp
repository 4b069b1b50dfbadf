#include "runtime/model/GridGeometry.h"

#include "runtime/model/Axes.h"
#include "runtime/model/Paths.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <map>
#include <set>

namespace ds {
namespace {

using Numbers = std::vector<double>;

/// These have an entry for each axis. `position` is openPMD's.
constexpr std::string_view axisAttributes[] = {
    "dimensions",   "origin",        "spacing", "uncut_dimensions",
    "uncut_origin", "uncut_spacing", "position"};
/// And these are all openPMD's.
constexpr std::string_view meshAttributes[] = {
    "geometry",    "geometryParameters", "axisLabels", "dataOrder",
    "gridSpacing", "gridGlobalOffset",   "gridUnitSI", "timeOffset"};

/// One of `axisAttributes`, without any entry for a vector's components.
class PerAxis {
public:
  PerAxis(const Attributes &attributes, const ModelGrid &grid,
          std::string_view leaf, size_t dims)
      : given(attributes.nearest(grid.name, leaf)) {
    if (!given)
      return;
    names = splitAxisNames(given->text());
    numbers = given->numbers();
    bool isUncut = leaf.starts_with("uncut_");
    if (grid.components == ModelGrid::Components::None ||
        size() <= (isUncut ? 1 : dims))
      return;
    AxisNames axes;
    if (const Attribute *named = attributes.nearest(
            grid.name, isUncut ? "uncut_dimensions" : "dimensions"))
      axes = splitAxisNames(named->text());
    size_t place = std::ranges::find(axes, componentAxis) - axes.begin();
    if (place == axes.size() || axes.size() != size())
      place = grid.components == ModelGrid::Components::First ? 0 : size() - 1;
    if (given->isText())
      names.erase(names.begin() + ptrdiff_t(place));
    else
      numbers.erase(numbers.begin() + ptrdiff_t(place));
    isChanged = true;
  }

  size_t size() const { return names.size() + numbers.size(); }

  /// False if `other` does not say.
  bool take(size_t d, const PerAxis &other) {
    if (other.names.size() != names.size() ||
        other.numbers.size() != numbers.size())
      return false;
    if (given->isText())
      names[d] = other.names[d];
    else
      numbers[d] = other.numbers[d];
    return isChanged = true;
  }

  Attribute named(std::string_view leaf) const {
    if (!isChanged)
      return {std::string(leaf), given->type, given->value};
    return given->isText()
               ? Attribute::ofText(std::string(leaf), join(names, " "))
               : Attribute::ofNumbers(std::string(leaf), numbers);
  }

private:
  const Attribute *given;
  AxisNames names;
  Numbers numbers;
  bool isChanged = false;
};

/// The `origin` or the `spacing` of all the grids that have named axes.
class SharedAxes {
public:
  SharedAxes(const Attributes &attributes, std::string leaf)
      : attributes(attributes), leaf(std::move(leaf)) {
    for (const Attribute *list : attributes.listed(&AttributeTable::dimensions))
      // A sliced grid's axes are no longer those of the others.
      if (std::string_view grid = parentOf(list->name);
          !attributes.find(grid, "uncut_dimensions"))
        note(grid, splitAxisNames(list->text()));
  }

  void addTo(std::vector<Attribute> &list) const {
    for (const auto &[grid, axes] : lacking)
      if (Numbers values = borrow(numbersFor(grid), axes); !values.empty())
        list.push_back(Attribute::ofNumbers(childOf(grid, leaf), values));
  }

private:
  Numbers numbersFor(std::string_view grid) const {
    const Attribute *given = attributes.nearest(grid, leaf);
    given = given ? given : attributes.find(leaf);
    return given ? given->numbers() : Numbers();
  }

  void note(std::string_view grid, AxisNames axes) {
    Numbers values = numbersFor(grid);
    AxisNames all = axes;
    std::erase(axes, componentAxis);
    namings.insert(axes);
    const AxisNames &matched = values.size() == all.size() ? all : axes;
    if (values.size() == matched.size()) {
      for (size_t d = 0; d < values.size(); ++d)
        byAxis[matched[d]].insert(values[d]);
    } else if (!attributes.find(grid, leaf) &&
               (values.empty() || values.size() > axes.size())) {
      lacking.emplace_back(grid, std::move(axes));
    }
  }

  /// `inherited` are for more axes, or else are none. So is the result, if an
  /// axis is unknown or the grids disagree on it.
  Numbers borrow(const Numbers &inherited, const AxisNames &axes) const {
    Numbers values;
    for (const std::string &axis : axes) {
      std::set<double> found;
      if (auto known = byAxis.find(axis);
          inherited.empty() && known != byAxis.end())
        found = known->second;
      for (const AxisNames &naming : namings)
        if (auto place = std::ranges::find(naming, axis);
            place != naming.end() && naming.size() == inherited.size())
          found.insert(inherited[place - naming.begin()]);
      if (found.size() != 1)
        return {};
      values.push_back(*found.begin());
    }
    return values;
  }

  const Attributes &attributes;
  const std::string leaf;
  std::set<AxisNames> namings;
  std::map<std::string, std::set<double>> byAxis;
  std::vector<std::pair<std::string_view, AxisNames>> lacking;
};

} // namespace

bool isGeometry(std::string_view leaf) {
  return std::ranges::count(axisAttributes, leaf) +
             std::ranges::count(meshAttributes, leaf) >
         0;
}

std::vector<Attribute> geometryOfCells(const Attributes &attributes,
                                       std::span<const ModelGrid> models,
                                       size_t dims) {
  std::vector<Attribute> found;
  if (models.empty())
    return found;
  const ModelGrid &lead = models[0];
  for (std::string_view leaf : meshAttributes)
    if (const Attribute *given = attributes.nearest(lead.name, leaf))
      found.push_back({std::string(leaf), given->type, given->value});
  AxisNames axes = axisNames(attributes, lead.name, dims);
  for (std::string_view leaf : axisAttributes) {
    PerAxis own(attributes, lead, leaf, dims);
    bool isKnown = own.size() > 0;
    for (size_t d = 0; isKnown && d < dims; ++d) {
      auto centred = std::ranges::find_if(models, [&](const ModelGrid &grid) {
        return !(grid.staggered >> d & 1) &&
               !areOtherAxes(attributes, axes,
                             axisNames(attributes, grid.name, dims));
      });
      if (centred == models.begin() || centred == models.end())
        continue;
      bool isTaken = own.size() == dims &&
                     own.take(d, PerAxis(attributes, *centred, leaf, dims));
      // Staggering moves the cells, and leaves their spacing.
      isKnown = isTaken || leaf.ends_with("spacing");
    }
    if (isKnown)
      found.push_back(own.named(leaf));
  }
  return found;
}

Attributes withSharedAxes(const Attributes &attributes) {
  std::vector<Attribute> added;
  for (const char *leaf : {"origin", "spacing"})
    SharedAxes(attributes, leaf).addTo(added);
  if (added.empty())
    return attributes;
  appendAll(added, attributes.all());
  return Attributes(std::move(added));
}

} // namespace ds
