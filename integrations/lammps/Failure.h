// LAMMPS ends the process on an error, unless it is built with exceptions, and
// under `-screen none` it says nothing.
#pragma once

#include "tools/ExitStatus.h"

#include <lammps/error.h>
#include <string>

namespace ds::lammps {

/// What to print if LAMMPS fails now.
inline std::string reasonForFailure;

inline void printError(const std::string &why) {
  std::fprintf(stderr, "ds-lammps: error: %s\n", why.c_str());
}

inline void warn(const std::string &text) {
  std::fprintf(stderr, "ds-lammps: warning: %s\n", text.c_str());
}

/// Collective.
[[noreturn]] inline void refuse(LAMMPS_NS::LAMMPS &lammps,
                                const std::string &why) {
  reasonForFailure = why;
  lammps.error->all(FLERR, std::string("Stopped by ds-lammps"));
}

/// For what the other ranks may know nothing of.
[[noreturn]] inline void abortJob(const std::string &why) {
  reasonForFailure = why;
  MPI_Abort(MPI_COMM_WORLD, exitFailure);
  std::abort();
}

} // namespace ds::lammps
