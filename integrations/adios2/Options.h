// The engine's parameters. See docs/adios2.md.
#pragma once

#include <adios2.h>
#include <optional>
#include <string>
#include <vector>

namespace ds::adios {

/// Names of variables, with the shell's wildcards.
using Patterns = std::vector<std::string>;

bool matches(const Patterns &patterns, const std::string &name);

/// What a variable or an attribute is called in a step file.
std::string storedName(std::string name);

struct Options {
  explicit Options(const adios2::IO &io);

  std::string stream, stepVariable;
  std::optional<Patterns> records;
  Patterns arrays, skip;
  std::optional<int64_t> firstStep;
  /// As in BP5, where -1 is all of them, -2 all but the last, and so on.
  int64_t appendAfterSteps = -1;
  /// ADIOS2 does not tell a plugin of PerformDataWrite, after which the
  /// application may reuse its arrays. So only the user can allow this.
  bool readInPlace = false;
  /// As in BP5, on whose early copies some applications depend.
  size_t minDeferredBytes = size_t(4) << 20;
  bool flushOnClose = true;
};

} // namespace ds::adios
