// What the compiler's unit tests share.
#pragma once

#include "runtime/jit/Specializer.h"
#include "test/compiler/support/Harness.h"

#include <gmock/gmock.h>

#include <numeric>
#include <random>

namespace ds::test {

using enum ScalarType;
using testing::ElementsAre;
using testing::HasSubstr;

/// Runs each test on the scalar path, and on this processor's own.
class OnEachPath : public testing::TestWithParam<bool> {
protected:
  static Target target() { return GetParam() ? hostTarget() : scalarTarget(); }
  static Outcome runText(const std::string &source, const Block &block) {
    return run(chainOf({source}), block, target());
  }
};

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name.
#define DS_ON_EACH_PATH(Suite)                                                 \
  using Suite = OnEachPath;                                                    \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Bool(), [](const auto &path) {    \
    return path.param ? "Host" : "Scalar";                                     \
  })
// NOLINTEND(bugprone-macro-parentheses)

inline std::vector<double> uniform(size_t count, double lo, double hi,
                                   unsigned seed = 1) {
  std::mt19937_64 engine(seed);
  std::vector<double> values(count);
  for (double &value : values)
    value = lo + (hi - lo) * double(engine() >> 11) * 0x1p-53;
  return values;
}

inline std::vector<int32_t> counting(size_t count) {
  std::vector<int32_t> values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

inline double statistic(const Feature &feature, std::string_view name) {
  return statisticValues(feature, name).at(0);
}

} // namespace ds::test
