// Writes random operators. It knows nothing of how they will be judged.
#pragma once

#include "runtime/model/Schema.h"
#include "test/compiler/differential/Dice.h"

namespace ds::test {

struct GeneratedOperator {
  std::vector<Field> inputs, outputs;
  std::string fields; ///< `input { }`, `output { }` and features.
  std::string code;   ///< The rest.
  bool isFlat = false;

  std::string source() const;
};

/// A plain operator has a `record` body that C defines for all data, once the
/// macros TO, DIV, REM, SHL and SHR are given guarded definitions. Its global
/// names start with `prefix`. Any other may fault, and uses the whole language.
GeneratedOperator generateOperator(Dice &dice,
                                   const std::vector<Field> &offered,
                                   bool isPlain, const std::string &prefix,
                                   bool forGpu);

ScalarType randomType(Dice &dice);

} // namespace ds::test
