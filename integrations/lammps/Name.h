// How --values and --attributes name something that a script has defined.
#pragma once

#include <lammps/lammps.h>
#include <string>

namespace ds::lammps {

struct Name {
  /// By its first two characters. A keyword is a name of LAMMPS's own.
  enum class Kind { Keyword, Compute, Fix, Variable, Group };

  /// From `[STORED=]SOURCE`. Throws std::invalid_argument.
  Name(const std::string &text, bool isPerAtom);

  bool isDefined(LAMMPS_NS::LAMMPS &lammps) const;
  /// "; did you mean 'c_pe'?", if the script has defined a name like its own.
  std::string suggestion(LAMMPS_NS::LAMMPS &lammps) const;
  /// "--values has 'c_pe', which ", and then `fact`.
  std::string saying(const std::string &fact) const;

  bool isPerAtom;
  Kind kind = Kind::Keyword;
  std::string stored, source;
  /// Of the compute, fix, variable or group.
  std::string id;
  /// From 1, or 0 for all.
  int column = 0;
};

/// Empty unless a fix that has values every `interval` steps lacks some of them
/// when they are read.
std::string whyOutOfStep(int interval, int every);

} // namespace ds::lammps
