// Compiles plain operators as C, many to a library, and runs them.
#pragma once

#include "test/compiler/differential/Cases.h"

namespace ds::test {

class ClangOracle {
public:
  ClangOracle(const std::string &compiler, const std::vector<Case> &cases);

  /// Only the operator's outputs, for the records that it keeps.
  Outcome run(const Case &test, size_t service, const Block &block) const;

private:
  std::shared_ptr<void> library;
};

} // namespace ds::test
