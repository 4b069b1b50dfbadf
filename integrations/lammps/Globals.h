// The quantities of the whole system that --attributes names.
#pragma once

#include "Name.h"

#include <vector>

namespace ds::lammps {

class Global {
public:
  /// From `[ATTRIBUTE=]VALUE`. Throws std::invalid_argument.
  explicit Global(const std::string &text);

  /// Before a run. Stops LAMMPS if it cannot be read every `every` steps.
  void prepare(LAMMPS_NS::LAMMPS &lammps, int every) const;
  /// Collective. Every rank gets the same.
  std::vector<double> read(LAMMPS_NS::LAMMPS &lammps) const;

  Name name;

private:
  std::vector<double> evaluate(LAMMPS_NS::LAMMPS &lammps) const;
};

} // namespace ds::lammps
