#include "abi/AttributeInput.h"

#include "abi/Image.h"
#include "runtime/model/PeriodicCell.h"

namespace ds {

Expected<Attribute> readAttributeInput(const Field &wanted,
                                       const Attributes &attributes,
                                       std::string_view group) {
  Expected<const Attribute *> found = findAttribute(wanted, attributes, group);
  if (found)
    return **found;
  if (!PeriodicCell::isAttribute(wanted.name))
    return found.error();
  Expected<std::optional<PeriodicCell>> cell =
      PeriodicCell::of(attributes, group);
  if (!cell || !*cell)
    return cell ? Error{PeriodicCell::lacking} : cell.error();
  Attributes whole = (*cell)->asAttributes();
  if (Expected<const Attribute *> part = findAttribute(wanted, whole, ""))
    return **part;
  return found.error();
}

} // namespace ds
