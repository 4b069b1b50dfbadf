// Each of these returns what differs, or nothing.
#pragma once

#include "test/compiler/interpreter/Interpreter.h"

namespace ds::test {

/// Bit for bit, but any NaN is as good as another.
bool same(double a, double b);

std::string compareColumns(const Outcome &expected, const Outcome &got);
std::string compareFeatures(const FeatureSet &expected, const FeatureSet &got);
std::string compare(const Interpreted &expected, const Outcome &got);

} // namespace ds::test
