// Writes atoms from inside a script's own runs, as a dump would: before each
// `run` it adds a fix that moves nothing.
#pragma once

#include "Numbering.h"
#include "Values.h"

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
  bool hasWritten() const { return numbering.lastStep >= 0; }

private:
  class Hook;

  template <size_t... numbers>
  void interceptCommands(std::index_sequence<numbers...>);
  void before(const std::string &command);
  void beforeRun();
  void beforeRollbacks();
  bool allDefined();
  void removeDump();
  void removeHook();
  bool isWritten() const;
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
  Numbering numbering;
};

} // namespace ds::lammps
