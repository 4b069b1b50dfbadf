// What a service did to its input's fields, which decides what is still true of
// their attributes.
#pragma once

#include "runtime/model/GridGeometry.h"
#include "runtime/model/StepSchema.h"

namespace ds {

struct FieldChanges {
  std::optional<std::string> group; ///< That its operators ran in.
  /// The fields that they read, and the attributes that they look for there.
  std::vector<std::string> read;
  std::vector<std::string> made; ///< New fields, and those with new values.
  std::vector<std::string>
      converted; ///< Those of them that mean what they did.
  /// Fields that are not stored, or the highest group of which none is.
  std::vector<std::string> dropped;
  /// If they ran on cells: the grids that place those, and their dimensions.
  std::vector<ModelGrid> models;
  uint32_t dims = 0;
  DS_WIRE(group, read, made, converted, dropped, models, dims)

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
