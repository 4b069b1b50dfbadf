#include "runtime/model/FieldChanges.h"

#include "runtime/model/Axes.h"
#include "runtime/model/Encoding.h"
#include "runtime/model/Paths.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <set>

namespace ds {
namespace {

using PathSet = std::set<std::string_view>;

/// These say where a grid's cells are, whatever is in them. Those from
/// `geometry` on are openPMD's.
constexpr std::string_view geometryAttributes[] = {
    "dimensions",   "origin",        "spacing",     "uncut_dimensions",
    "uncut_origin", "uncut_spacing", "geometry",    "geometryParameters",
    "axisLabels",   "dataOrder",     "gridSpacing", "gridGlobalOffset",
    "gridUnitSI",   "position",      "timeOffset"};

void addWithParents(PathSet &paths, std::string_view path) {
  while (!path.empty() && paths.insert(path).second)
    path = parentOf(path);
}

/// `source` as it is for a field that lies on the same cells.
Attribute geometryFor(const std::string &field, const Attribute &source) {
  std::string_view leaf = leafOf(source.name);
  if (!leaf.ends_with("dimensions") || !source.isText())
    return {childOf(field, leaf), source.type, source.value};
  AxisNames axes = splitAxisNames(source.text());
  std::erase(axes, componentAxis);
  return Attribute::ofText(childOf(field, leaf), join(axes, " "));
}

} // namespace

FieldChanges FieldChanges::between(const std::vector<std::string> &before,
                                   const std::vector<std::string> &after,
                                   std::vector<std::string> made) {
  PathSet stored, dropped;
  for (const std::string &name : after)
    addWithParents(stored, name);
  for (std::string_view path : before) {
    if (stored.contains(path))
      continue;
    while (!parentOf(path).empty() && !stored.contains(parentOf(path)))
      path = parentOf(path);
    dropped.insert(path);
  }
  return {.made = std::move(made), .dropped = {dropped.begin(), dropped.end()}};
}

void FieldChanges::add(const FieldChanges &more) {
  for (auto list :
       {&FieldChanges::read, &FieldChanges::made, &FieldChanges::dropped}) {
    std::vector<std::string> &names = this->*list;
    appendAll(names, more.*list);
    std::ranges::sort(names);
    names.erase(std::ranges::unique(names).begin(), names.end());
  }
  if (madeLike.empty())
    madeLike = more.madeLike;
}

Attributes FieldChanges::applyTo(const Attributes &attributes,
                                 const std::vector<Field> &stored) const {
  if (made.empty() && dropped.empty())
    return attributes;
  PathSet present;
  for (const Field &field : stored)
    addWithParents(present, field.name);
  std::set<std::string, std::less<>> gone(made.begin(), made.end());
  for (const std::string &path : dropped)
    if (!present.contains(path))
      gone.insert(path);
  // An operator read the true position, so its output has the offset in it.
  for (const std::string &name : made)
    if (std::string offset = leafOf(name) == "position"
                                 ? name + "Offset"
                                 : positionOffsetOf(name);
        !offset.empty() && !present.contains(offset))
      gone.insert(offset);

  std::vector<Attribute> kept;
  for (const std::string &name : made)
    for (std::string_view leaf : geometryAttributes)
      if (const Attribute *source = attributes.nearest(madeLike, leaf))
        kept.push_back(geometryFor(name, *source));
  for (Attribute &attribute : attributes.all()) {
    std::string_view owner = parentOf(attribute.name);
    while (!owner.empty() && !gone.contains(owner))
      owner = parentOf(owner);
    if (owner.empty())
      kept.push_back(std::move(attribute));
  }
  return Attributes(std::move(kept));
}

} // namespace ds
