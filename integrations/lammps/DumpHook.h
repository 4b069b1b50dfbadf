// Calls back whenever LAMMPS writes a dump's frame. Commands such as `prd` roll
// their dynamics back, and only a dump is told which states count.
//
// LAMMPS installs no header for dumps. So this adds a `dump custom` of no
// atoms, whose one column is a compute of ours. Such a dump makes the ranks
// wait for each other, which is why plain runs use a fix instead.
#pragma once

#include <lammps/lammps.h>

namespace ds::lammps {

/// With `isWritten`, the present timestep has had its regular frame.
void addDumpHook(LAMMPS_NS::LAMMPS &lammps, int every, bool isWritten,
                 void (*onFrame)());
/// If there is one.
void removeDumpHook(LAMMPS_NS::LAMMPS &lammps);

} // namespace ds::lammps
