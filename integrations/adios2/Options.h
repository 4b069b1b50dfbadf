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
std::string storedName(const std::string &name);
/// The same, with '.' for each '/'.
std::string flatName(const std::string &name);

struct Options {
  explicit Options(const adios2::IO &io);
  /// The IOs of openPMD-api have no names, so its defaults come from the
  /// file's.
  void setFile(const std::string &file);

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
  std::optional<bool> flushOnClose;
  bool flatNames = false;
  /// Whether the ranks tell each other what they lack, at each EndStep. If
  /// absent, the first step decides.
  std::optional<bool> collective;
  /// openPMD-api makes an IO for each file, and may have several open.
  bool isOpenPmdApi = false;
  /// The last number in the name of such a file.
  std::optional<int64_t> fileNumber;
};

} // namespace ds::adios
