// The per-atom values that --values names, and where LAMMPS keeps them.
#pragma once

#include "Name.h"

#include <ds/tap.h>
#include <vector>

namespace ds::lammps {

/// Where one value of this rank's atoms lies.
struct Column {
  ds_type type = DS_F64;
  const void *data = nullptr;
  size_t components = 1, strideBytes = 0;
};

class Value {
public:
  /// From `[FIELD=]VALUE`. Throws std::invalid_argument.
  explicit Value(const std::string &text) : name(text, /*isPerAtom=*/true) {}

  /// Whether LAMMPS must be told, ahead, of the steps at which it is read.
  bool mayInvokeComputes() const {
    return name.kind == Name::Kind::Compute ||
           name.kind == Name::Kind::Variable;
  }

  /// Before a run. Stops LAMMPS if it cannot be read every `every` steps.
  void prepare(LAMMPS_NS::LAMMPS &lammps, int every) const;
  /// Collective. The result lasts until LAMMPS goes on.
  Column read(LAMMPS_NS::LAMMPS &lammps);

  Name name;

private:
  /// Whether it is read through a `compute property/atom` of ours.
  bool isProperty() const;
  std::string computeId() const {
    return (isProperty() ? "ds_" : "") + name.id;
  }
  Column readInPlace(LAMMPS_NS::LAMMPS &lammps) const;
  Column readImage(LAMMPS_NS::LAMMPS &lammps);
  Column readGroup(LAMMPS_NS::LAMMPS &lammps);
  void addPropertyCompute(LAMMPS_NS::LAMMPS &lammps) const;

  std::vector<double> evaluated;
  std::vector<int32_t> images;
  std::vector<uint8_t> members;
};

} // namespace ds::lammps
