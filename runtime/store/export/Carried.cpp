#include "runtime/store/export/Carried.h"

#include "runtime/model/Paths.h"
#include "runtime/store/export/FieldCopy.h"

#include <algorithm>

namespace ds {
namespace {

bool isOurGeometry(const Attribute &attribute) {
  std::string_view leaf = leafOf(attribute.name);
  return !parentOf(attribute.name).empty() &&
         (leaf == "uncut_dimensions" || leaf == "uncut_origin" ||
          leaf == "uncut_spacing" ||
          (attribute.isText() ? leaf == "dimensions"
                              : leaf == "origin" || leaf == "spacing"));
}

} // namespace

std::string flatName(std::string_view path) {
  std::string name(path);
  std::ranges::replace(name, '/', '_');
  return name;
}

CarriedAttributes::CarriedAttributes(const StepContents &step) {
  for (const Attribute &attribute : step.attributes.all())
    if (!isOurGeometry(attribute))
      left[attribute.name] = portableAttribute(attribute);
  int64_t mark = step.complete;
  left["complete"] = {"complete", ScalarType::I64,
                      copyBytes(&mark, sizeof(mark))};
}

std::vector<Attribute> CarriedAttributes::extract(std::string_view owner,
                                                  bool isDeep) {
  std::string prefix = childOf(owner, "");
  std::vector<Attribute> taken;
  for (auto each = left.lower_bound(prefix);
       each != left.end() && each->first.starts_with(prefix);) {
    if (!isDeep && parentOf(each->first) != owner) {
      ++each;
      continue;
    }
    taken.push_back(std::move(each->second));
    taken.back().name = flatName(each->first.substr(prefix.size()));
    each = left.erase(each);
  }
  return taken;
}

std::vector<Attribute> CarriedAttributes::take(std::string_view owner) {
  return extract(owner, /*isDeep=*/false);
}

std::vector<Attribute> CarriedAttributes::takeBelow(std::string_view owner) {
  // The owner's own have the first right to their names.
  std::vector<Attribute> taken = take(owner);
  std::ranges::move(extract(owner, /*isDeep=*/true), std::back_inserter(taken));
  return taken;
}

void CarriedAttributes::drop(std::string_view owner,
                             std::span<const std::string_view> leaves) {
  for (std::string_view leaf : leaves)
    left.erase(childOf(owner, leaf));
}

void CarriedAttributes::dropMeshGeometry(const StepContents &step) {
  std::erase_if(left, [&](const auto &each) {
    std::string_view leaf = leafOf(each.first);
    return (leaf == "gridSpacing" || leaf == "gridGlobalOffset" ||
            leaf == "gridUnitSI" || leaf == "position" ||
            leaf == "axisLabels" || leaf == "dataOrder") &&
           step.attributes.nearest(parentOf(each.first), "gridSpacing");
  });
}

void CarriedAttributes::dropDecoded(const Component &component,
                                    const Column &written, bool isInSiUnits) {
  // CF gives the valid range in stored numbers.
  constexpr std::string_view packing[] = {"scale_factor", "add_offset",
                                          "valid_range", "valid_min",
                                          "valid_max"},
                             missing[] = {"_FillValue", "missing_value"},
                             unit[] = {"unitSI"}, constant[] = {"value"};
  if (written.isPacked())
    drop(component.path, packing);
  if (!written.isAsStored())
    drop(component.path, missing);
  if (isInSiUnits)
    drop(component.path, unit);
  if (isInSiUnits && !written.field)
    drop(component.path, constant);
}

} // namespace ds
