// Ends a service in a random binning of what it keeps.
#pragma once

#include "test/compiler/interpreter/Interpreter.h"

namespace ds::test {

class RandomBinning {
public:
  /// `fields` are those that the service stores; there must be one.
  RandomBinning(uint64_t seed, ServiceProgram service,
                const std::vector<Field> &fields, const Layout &layout,
                const Tuning &tuning);

  /// Bins the records that the interpreter kept, one at a time, and says how
  /// the rows of the scalar or the vector kernel differ.
  std::string compare(const Block &block, const ParamSet &params,
                      const Interpreted &kept) const;

  const Reduction &reduction() const { return program.reduction; }

private:
  ServiceProgram program;
  std::vector<Field> fields;
  std::vector<std::shared_ptr<const Kernel>> kernels;
};

} // namespace ds::test
