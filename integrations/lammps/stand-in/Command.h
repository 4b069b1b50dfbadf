// The base of LAMMPS's commands, whose header its 2021 releases do not install.
#pragma once

#include <lammps/pointers.h>

namespace LAMMPS_NS { // NOLINT(readability-identifier-naming)
class Command : protected Pointers {
public:
  explicit Command(LAMMPS *lammps) : Pointers(lammps) {}
  virtual void command(int count, char **words) = 0;
};
} // namespace LAMMPS_NS
