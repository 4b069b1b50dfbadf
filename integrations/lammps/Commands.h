// Follows a script's commands, wherever they come from: an include, a loop or
// an `if`.
#pragma once

#include <functional>
#include <lammps/lammps.h>
#include <string>

namespace ds::lammps {

/// It sees those that LAMMPS keeps in a table, such as `run` and `minimize`,
/// and must call `run`.
using CommandWrapper = std::function<void(const std::string &name,
                                          const std::function<void()> &run)>;

/// Call it once. It outlasts `clear`.
void wrapCommands(LAMMPS_NS::LAMMPS &lammps, CommandWrapper wrapper);

} // namespace ds::lammps
