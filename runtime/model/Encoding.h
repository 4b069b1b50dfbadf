// How a field's stored values differ from what they mean, as its attributes say
// in the words of the CF conventions and of openPMD.
#pragma once

#include "runtime/model/Attributes.h"

namespace ds {

inline constexpr size_t maxMissingValues = 4;

/// A value means `stored * scale + offset`, and with an `addend` also what that
/// field's value means.
struct Encoding {
  Bytes missing; ///< Scalars of the field's type, `_FillValue` first. No NaN.
  double scale = 1, offset = 0;
  std::string addend;

  bool isPacked() const { return scale != 1 || offset != 0; }
};

/// Fails if an attribute does not suit the field.
Expected<Encoding> encodingOf(const Attributes &attributes, const Field &field);

/// Its `missing`. None if that fails, which is reported elsewhere.
Bytes missingValues(const Attributes &attributes, const Field &field);

/// A `value` whose owner is no field stands for a field that has that value in
/// every record or cell. Absent if it is not a number.
std::optional<Field> constantField(const Attribute &value);

/// The field that openPMD adds to a component of `position`. Empty for others.
std::string positionOffsetOf(std::string_view field);

} // namespace ds
