// The per-atom values that --values names, and where LAMMPS keeps them.
#pragma once

#include <ds/tap.h>
#include <lammps/lammps.h>
#include <string>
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
  explicit Value(const std::string &text);

  const std::string &field() const { return fieldName; }
  const std::string &source() const { return sourceName; }
  /// Whether LAMMPS must be told, ahead, of the steps at which it is read.
  bool mayInvokeComputes() const {
    return kind == Kind::Compute || kind == Kind::Variable;
  }

  bool isDefined(LAMMPS_NS::LAMMPS &lammps) const;
  /// "; did you mean 'c_pe'?", if the script has defined a name like its own.
  std::string suggestion(LAMMPS_NS::LAMMPS &lammps) const;
  /// Before a run. Stops LAMMPS if it cannot be read every `every` steps.
  void prepare(LAMMPS_NS::LAMMPS &lammps, int every) const;
  /// Collective. The result lasts until LAMMPS goes on.
  Column read(LAMMPS_NS::LAMMPS &lammps);

private:
  enum class Kind { InPlace, Image, Property, Compute, Fix, Variable };

  Column readInPlace(LAMMPS_NS::LAMMPS &lammps) const;
  Column readImage(LAMMPS_NS::LAMMPS &lammps);
  void addPropertyCompute(LAMMPS_NS::LAMMPS &lammps) const;

  Kind kind = Kind::Property;
  std::string fieldName, sourceName;
  /// Of the compute, fix or variable.
  std::string id;
  /// From 1, or 0 for all.
  int column = 0;
  std::vector<double> evaluated;
  std::vector<int32_t> images;
};

} // namespace ds::lammps
