// Writes atoms from inside a script's own runs, as a dump would: before each
// `run` it adds a fix that moves nothing, and around other commands a dump.
#pragma once

#include "Globals.h"
#include "Numbering.h"
#include "Values.h"

#include <functional>
#include <set>

namespace ds::lammps {

class Streamer {
public:
  /// There may be one at a time, since LAMMPS's factories take no context.
  /// With `isStrict`, a run that lacks a value is an error.
  Streamer(LAMMPS_NS::LAMMPS &lammps, ds_stream *stream,
           std::vector<Value> values, std::vector<Global> globals, int every,
           bool isStrict);
  Streamer(const Streamer &) = delete;
  Streamer &operator=(const Streamer &) = delete;

  /// In this launch, or the one that it goes on from.
  bool hasWritten() const { return numbering.lastStep >= 0; }

private:
  class Hook;

  void perform(const std::string &command, const std::function<void()> &run);
  /// `keepsFixes` if LAMMPS will not look for new ones.
  void beforeRun(bool keepsFixes);
  std::vector<const Name *> names() const;
  /// False if some value is not defined, so that nothing can be written.
  bool prepare();
  void removeHook();
  bool isWritten() const;
  void atSetup();
  void write();
  void putAttributes();

  LAMMPS_NS::LAMMPS &lammps;
  ds_stream *stream;
  std::vector<Value> values;
  std::vector<Global> globals;
  int every;
  bool isStrict, invokesComputes;
  /// Those that have been warned of.
  std::set<std::string> undefined;
  Numbering numbering;
  bool hasWarnedOfSetup = false;
};

} // namespace ds::lammps
