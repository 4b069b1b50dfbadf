#include "runtime/model/FieldChanges.h"

#include "runtime/model/Encoding.h"
#include "runtime/model/Paths.h"
#include "runtime/support/Lists.h"

#include <algorithm>
#include <set>

namespace ds {
namespace {

using PathSet = std::set<std::string_view>;

void addWithParents(PathSet &paths, std::string_view path) {
  while (!path.empty() && paths.insert(path).second)
    path = parentOf(path);
}

/// The path in `paths` that is `name` or lies above it. Empty if there is none.
std::string_view findAbove(const std::set<std::string, std::less<>> &paths,
                           std::string_view name) {
  while (!name.empty() && !paths.contains(name))
    name = parentOf(name);
  return name;
}

/// Those of `fields` that an operator has read in SI, and not in their `units`.
PathSet findRescaled(const std::vector<std::string> &fields,
                     const std::vector<Attribute> &attributes) {
  PathSet found;
  for (const Attribute &each : attributes)
    if (leafOf(each.name) == "unitSI" && each.numbers() != std::vector{1.0})
      for (const std::string &field : fields)
        if (isWithin(parentOf(each.name), field))
          found.insert(field);
  return found;
}

/// CF gives the valid range as stored numbers too.
bool isOfStoredNumbers(std::string_view leaf) {
  return std::ranges::count(encodingAttributes, leaf) > 0 ||
         leaf.starts_with("valid_") || leaf == "value";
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
  for (auto list : {&FieldChanges::read, &FieldChanges::made,
                    &FieldChanges::converted, &FieldChanges::dropped}) {
    std::vector<std::string> &names = this->*list;
    appendAll(names, more.*list);
    std::ranges::sort(names);
    names.erase(std::ranges::unique(names).begin(), names.end());
  }
  if (!group)
    group = more.group;
  if (models.empty())
    std::tie(models, dims) = std::tie(more.models, more.dims);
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
  std::vector<Attribute> kept,
      cells = geometryOfCells(attributes, models, dims);
  std::vector<Attribute> all = attributes.all();
  const PathSet rescaled = findRescaled(converted, all);
  auto keepsUnits = [&](std::string_view name) {
    return std::ranges::count(converted, name) > 0 && !rescaled.contains(name);
  };
  PathSet mixed; // Groups in which some field has a new meaning.
  for (const std::string &name : made) {
    for (const auto &[leaf, type, value] : cells)
      kept.push_back({childOf(name, leaf), type, value});
    if (!keepsUnits(name))
      addWithParents(mixed, parentOf(name));
    // An operator read the true position, so its output has the offset in it.
    bool isVector = leafOf(name) == "position";
    std::string offset = isVector ? name + "Offset" : positionOffsetOf(name);
    if (!group || offset.empty() || present.contains(offset))
      continue;
    gone.insert(offset);
    if (!isVector && attributes.find(offset, "unitSI"))
      kept.push_back(Attribute::ofNumbers(offset + "/value", std::array{0.0}));
  }

  std::vector<Attribute> handedDown;
  for (Attribute &attribute : all) {
    std::string_view owner = parentOf(attribute.name),
                     leaf = leafOf(attribute.name),
                     above = findAbove(gone, owner);
    if (above.empty() && leaf == "units" && mixed.contains(owner)) {
      for (const Field &field : stored)
        if ((!gone.contains(field.name) || keepsUnits(field.name)) &&
            attributes.nearest(field.name, leaf) ==
                attributes.find(attribute.name))
          handedDown.push_back(
              {childOf(field.name, leaf), attribute.type, attribute.value});
    } else if (above.empty() || (std::ranges::count(converted, owner) > 0 &&
                                 !isOfStoredNumbers(leaf) &&
                                 (leaf != "units" || keepsUnits(owner)))) {
      kept.push_back(std::move(attribute));
    }
  }
  appendAll(kept, std::move(handedDown));
  return Attributes(std::move(kept));
}

} // namespace ds
