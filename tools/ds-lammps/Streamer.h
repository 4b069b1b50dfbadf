// Writes atoms from inside a script's own runs, as a dump would: before each
// `run` it adds a fix that moves nothing.
#pragma once

#include "Values.h"

#include <cstdio>
#include <set>

namespace ds::lammps {

class Streamer {
public:
  /// There may be one at a time, since LAMMPS's factories take no context.
  /// With `isStrict`, a run that lacks a value is an error.
  Streamer(LAMMPS_NS::LAMMPS &lammps, ds_stream *stream,
           std::vector<Value> values, int every, bool isStrict);
  Streamer(const Streamer &) = delete;
  Streamer &operator=(const Streamer &) = delete;

  /// In this launch, or the one that it goes on from.
  bool hasWritten() const { return lastStep >= 0; }

private:
  class Hook;

  template <void (Streamer::*before)(), size_t>
  void intercept(const char *command);
  void beforeRun();
  void beforeRollbacks();
  bool allDefined();
  void removeDump();
  void removeHook();
  void saveNumbering(FILE *restartFile);
  void restoreNumbering(const char *saved);
  void atSetup();
  void write();
  void putAttributes();

  LAMMPS_NS::LAMMPS &lammps;
  ds_stream *stream;
  std::vector<Value> values;
  int every;
  bool isStrict, invokesComputes;
  /// Those that have been warned of.
  std::set<std::string> undefined;

  /// A step is LAMMPS's timestep plus this, which grows when that goes back.
  int64_t offset = 0;
  int64_t lastStep = -1;
  /// Where the last run stopped, and whether that is the state last written.
  int64_t stoppedAt = -1;
  bool isWritten = false;
};

} // namespace ds::lammps
