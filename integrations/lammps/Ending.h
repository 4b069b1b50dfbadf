// However LAMMPS ends, by returning, by exit or by MPI_Abort, the tap is
// flushed first and the cause is told. A launcher kills all ranks once one has
// failed, so both must be done before any rank can go.
#pragma once

#include <ds/tap.h>
#include <functional>
#include <string>

namespace ds::lammps {

/// After MPI_Init, and before LAMMPS reads its options.
void watchForEnd();
/// Takes the tap over. Collective.
void closeAtEnd(ds_tap *tap);
/// A script that ends with no error has still failed if this gives a reason.
void checkAtEnd(std::function<std::string()> check);
/// Flushes the tap, and says what went wrong. Returns the exit status.
int finish(int status);

} // namespace ds::lammps
