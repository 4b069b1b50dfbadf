// A species' records as the formats for atoms want them: in the order of their
// ids, and with their periodic cell.
#pragma once

#include "runtime/model/PeriodicCell.h"
#include "runtime/store/export/Quantities.h"

namespace ds {

class Atoms {
public:
  /// A scalar or a vector for each atom.
  struct Property {
    std::string name; ///< Flat, and without the group's.
    std::string path; ///< Empty for positions that no one field has.
    std::vector<Column> columns;
    /// I64 or U64 if it is whole numbers as stored. Else F32 or F64, which
    /// are both read as doubles.
    ScalarType type = ScalarType::F64;
  };

  /// Fails if it has no positions.
  static Expected<Atoms> of(const StepContents &step, const Species &species);

  /// Eight bytes for each component of each atom. HDF5's failures are left for
  /// takeFailure().
  std::vector<uint64_t> read(const Property &property) const;
  int64_t count() const { return std::ssize(order); }

  Property position;
  std::vector<Property> others; ///< Any `id` and `type` come first.
  std::optional<PeriodicCell> cell;

private:
  explicit Atoms(const StepContents &step) : step(&step) {}

  const StepContents *step;
  int64_t records = 0;
  std::vector<uint64_t> order; ///< Without those whose id is missing.
};

/// Says that grids and arrays are left out, if there are any.
void warnOfOthers(const Quantities &quantities, std::vector<std::string> &to);

} // namespace ds
