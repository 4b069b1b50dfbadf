// How timesteps become steps, and how that outlasts a restart: a fix that does
// nothing else keeps it in LAMMPS's restart files.
#pragma once

#include "Values.h"

#include <cstdio>

namespace ds::lammps {

class Numbering {
public:
  /// There may be one at a time, since LAMMPS's factories take no context.
  Numbering(LAMMPS_NS::LAMMPS &lammps, ds_stream *stream);
  Numbering(const Numbering &) = delete;
  Numbering &operator=(const Numbering &) = delete;

  /// Adds the fix, if there is a system. Call it before any command that may
  /// write a restart file, or make LAMMPS drop what it has read from one.
  void attach();

  /// A step is LAMMPS's timestep plus this, which grows when that goes back.
  int64_t offset = 0;
  int64_t lastStep = -1;
  /// The timestep of `lastStep`, unless the system has moved on since; then -1.
  int64_t writtenAt = -1;

private:
  class Keeper;

  void save(FILE *restartFile) const;
  void restore(const char *saved);

  LAMMPS_NS::LAMMPS &lammps;
  ds_stream *stream;
  /// The count of a restart file is of no use in another output folder.
  uint64_t folder = 0;
};

} // namespace ds::lammps
