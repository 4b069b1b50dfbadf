#include "runtime/model/Axes.h"

#include "runtime/model/Paths.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {

AxisNames splitAxisNames(std::string_view text) {
  constexpr std::string_view gaps = " \t\n,";
  AxisNames names;
  for (size_t start = 0;
       (start = text.find_first_not_of(gaps, start)) != std::string_view::npos;)
    start += names
                 .emplace_back(text.substr(
                     start, text.find_first_of(gaps, start) - start))
                 .size();
  return names;
}

AxisNames axisNames(const Attributes &attributes, std::string_view field,
                    size_t dims) {
  if (const Attribute *given = attributes.nearest(field, "dimensions"))
    if (AxisNames names = splitAxisNames(given->text()); names.size() == dims)
      return names;
  if (dims == 1)
    for (const Attribute *other :
         attributes.listed(&AttributeTable::dimensions))
      if (std::ranges::count(splitAxisNames(other->text()), leafOf(field)) > 0)
        return {std::string(leafOf(field))};
  return {};
}

bool areOtherAxes(const Attributes &attributes, const AxisNames &a,
                  const AxisNames &b) {
  for (size_t d = 0; a.size() == b.size() && d < a.size(); ++d) {
    auto hasBoth = [&](const Attribute *list) {
      AxisNames axes = splitAxisNames(list->text());
      return std::ranges::count(axes, a[d]) > 0 &&
             std::ranges::count(axes, b[d]) > 0;
    };
    if (a[d] != b[d] &&
        std::ranges::any_of(attributes.listed(&AttributeTable::dimensions),
                            hasBoth))
      return true;
  }
  return false;
}

bool mayRepeatCells(const Attributes &attributes, std::string_view field) {
  const Attribute *given = attributes.find(field, "dimensions");
  AxisNames own =
      given ? splitAxisNames(given->text()) : axisNames(attributes, field, 1);
  std::erase(own, componentAxis);
  return !own.empty() &&
         std::ranges::any_of(
             attributes.listed(&AttributeTable::dimensions),
             [&](const Attribute *other) {
               AxisNames more = splitAxisNames(other->text());
               std::erase(more, componentAxis);
               return more.size() > own.size() &&
                      std::ranges::all_of(own, [&](const std::string &axis) {
                        return std::ranges::count(more, axis) > 0;
                      });
             });
}

Status checkGeometry(const Attributes &attributes, std::string_view field,
                     const Shape &shape) {
  size_t dims = shape.size();
  bool mayBeVector =
      dims > 1 && std::min(shape.front(), shape.back()) <= maxAxisComponents;
  for (std::string_view name : {"dimensions", "origin", "spacing"}) {
    const Attribute *given = attributes.find(field, name);
    // One of another kind has some other meaning, and is only carried along.
    if (!given || given->isText() != (name == "dimensions"))
      continue;
    size_t count =
        given->isText() ? splitAxisNames(given->text()).size() : given->count();
    if (count != dims && !(name == "spacing" && count == 1) &&
        !(mayBeVector && !given->isText() && count + 1 == dims))
      return Error{"the attribute " + quote(given->name) + " is " +
                   given->describeValue() + ", but the grid " + quote(field) +
                   " has the " + plural(dims, "dimension") + " " +
                   describe(shape)};
  }
  return {};
}

} // namespace ds
