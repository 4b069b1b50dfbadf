// Calls back whenever LAMMPS writes a dump's frame. Commands such as `prd` roll
// their dynamics back, and `minimize` tries states that it rejects. Only a dump
// is told which count.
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
void removeDumpHook(LAMMPS_NS::LAMMPS &lammps);

} // namespace ds::lammps
