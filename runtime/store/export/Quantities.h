// A step's fields and constants, sorted into what other formats deal in:
// scalars and vectors, on grids or on the records of a species.
#pragma once

#include "runtime/store/export/Geometry.h"

namespace ds {

struct Component {
  std::string path; ///< Of its field or constant, which owns its attributes.
  Column stored;
  std::string label;          ///< Such as "x". Empty for a scalar.
  std::vector<GridAxis> axes; ///< If it is on a grid.
};

/// One field, or the fields and constants below a name such as `E`.
struct Quantity {
  std::string path;
  FieldKind kind = FieldKind::Array;
  std::vector<Component> components;

  /// Whether its components are fields and constants of their own.
  bool isGroup() const { return components[0].path != path; }
  /// That of its first component that has one. Null if all are constant.
  const StoredField *field() const;
};

/// The records of one group.
struct Species {
  std::string group;
  const StoredField *anyField = nullptr;
  std::vector<Quantity> quantities;
  /// Labelled x, y or z. None if nothing says where the records are.
  std::vector<Component> position;

  /// A path without the group's name.
  std::string shortName(std::string_view path) const;
  /// By its short name. Null if there is none.
  const Quantity *find(std::string_view name) const;
};

struct Quantities {
  /// Fails if `step.positionFields` do not suit it.
  static Expected<Quantities> of(const StepContents &step);

  std::vector<Species> species;
  /// Grids and arrays.
  std::vector<Quantity> others;
  /// For each grid that is left out, why it is unclear where it lies.
  std::vector<Error> unplaced;
};

/// What its x, y and z mean; 0 for one that it lacks.
std::vector<Column> positionColumns(const StepContents &step,
                                    const Species &species);

/// The start of a warning.
std::string noPositions(const Species &species);

/// Whether it is a `positionOffset` that StepContents::meaning adds to
/// `position`.
bool isInPosition(const StepContents &step, const Quantity &quantity);

/// Whether it is among the boxes into which openPMD divides a species.
bool isParticlePatch(std::string_view path);

} // namespace ds
