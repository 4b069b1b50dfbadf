// Ends a service in a random binning of what it keeps.
#pragma once

#include "runtime/reduce/Rows.h"
#include "test/compiler/interpreter/Interpreter.h"

namespace ds::test {

/// What one record adds to its row. The first value is for the row's weight.
struct Term {
  double weight = 0;
  std::vector<double> values;
};

/// Whether `got` are the sums of one of the terms' values.
using SumJudge = bool (*)(Sums sums, std::span<const Term> terms, size_t value,
                          const Word *got);
bool areSummedInOrder(Sums sums, std::span<const Term> terms, size_t value,
                      const Word *got);

class RandomBinning {
public:
  /// `fields` are those that the service stores; there must be one.
  RandomBinning(uint64_t seed, ServiceProgram service,
                const std::vector<Field> &fields);

  /// Bins the records that the interpreter kept, one at a time, and says how
  /// the rows differ that a kernel of `program` gives.
  std::string compare(const Kernel &kernel, const KernelInput &input,
                      const ParamSet &params, const Interpreted &kept,
                      SumJudge areRight) const;

  ServiceProgram program;

private:
  std::vector<Field> fields;
};

} // namespace ds::test
