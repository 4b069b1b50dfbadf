// What a service did to its input's fields, which decides what is still true of
// their attributes.
#pragma once

#include "runtime/model/Attributes.h"
#include "runtime/model/StepSchema.h"

namespace ds {

struct FieldChanges {
  std::vector<std::string> read; ///< By operators.
  std::vector<std::string> made; ///< New fields, and those with new values.
  /// Fields that are not stored, or the highest group of which none is.
  std::vector<std::string> dropped;
  /// The grid on whose cells the new fields lie, if any.
  std::string madeLike;
  DS_WIRE(read, made, dropped, madeLike)

  /// From the fields before and after. `made` are among the latter.
  static FieldChanges between(const std::vector<std::string> &before,
                              const std::vector<std::string> &after,
                              std::vector<std::string> made = {});
  void add(const FieldChanges &more);
  /// Those of the input's attributes that hold for the fields `stored`.
  Attributes applyTo(const Attributes &attributes,
                     const std::vector<Field> &stored) const;
  bool operator==(const FieldChanges &) const = default;
};

} // namespace ds
