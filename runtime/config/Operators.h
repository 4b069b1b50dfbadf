// Finds and reads the operators that a user names.
#pragma once

#include "runtime/model/Program.h"

#include <filesystem>

namespace ds {

/// "std:NAME" or a path, and where the user wrote it.
struct OperatorReference {
  std::string spelling;
  std::string origin; ///< "file:line:column", or empty.
};

/// The folder that holds this program's bin/, libexec/ and share/.
std::filesystem::path installPrefix();

/// The names of the standard operators, without "std:", sorted.
std::vector<std::string> standardOperators();

/// Reads a chain and names its operators. Relative paths start from `base`.
Expected<std::vector<OperatorSource>>
loadOperators(const std::vector<OperatorReference> &references,
              const std::filesystem::path &base);

/// Parses `name=value` from a command line; the value is TOML.
Expected<ParamAssignment> parseParamAssignment(const std::string &text);

} // namespace ds
