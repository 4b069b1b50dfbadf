#include "test/compiler/differential/Compare.h"

#include "test/compiler/support/Numbers.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace ds::test {

bool same(double a, double b) {
  return std::bit_cast<uint64_t>(a) == std::bit_cast<uint64_t>(b) ||
         (std::isnan(a) && std::isnan(b));
}

std::string compareColumns(const Outcome &expected, const Outcome &got) {
  if (expected.kept != got.kept)
    return "kept " + std::to_string(got.kept) + ", not " +
           std::to_string(expected.kept);
  for (size_t f = 0; f < expected.fields.size(); ++f) {
    const Field &field = expected.fields[f];
    Bytes column = got.column<std::byte>(field.name);
    for (size_t at = 0; at < column.size(); at += sizeOf(field.type)) {
      Number a = loadNumber(&expected.columns[f][at], field.type);
      Number b = loadNumber(&column[at], field.type);
      if (a.integer != b.integer || !same(a.real, b.real))
        return field.name + " of kept record " +
               std::to_string(at / field.recordBytes()) + " is " +
               toString(b, *scalarType(field.type)) + ", not " +
               toString(a, *scalarType(field.type));
    }
  }
  return "";
}

std::string compareFeatures(const FeatureSet &expected, const FeatureSet &got) {
  for (size_t f = 0; f < expected.size(); ++f) {
    for (std::string_view name : statisticNames(expected[f]))
      if (!std::ranges::equal(statisticValues(expected[f], name),
                              statisticValues(got.at(f), name), same))
        return "the statistic " + std::string(name) + " differs";
    if (!std::ranges::equal(expected[f].elements, got[f].elements,
                            [](const Summary &a, const Summary &b) {
                              return a.keys == b.keys &&
                                     std::ranges::equal(a.weights, b.weights,
                                                        same);
                            }))
      return "the bins differ";
  }
  return "";
}

std::string compare(const Interpreted &expected, const Outcome &got) {
  if (const auto &fault = expected.fault) {
    std::string record =
        fault->record ? "record " + std::to_string(*fault->record) + ")" : "";
    if (got.fault.starts_with(fault->origin + ":") &&
        got.fault.ends_with(record))
      return "";
    return "expected a fault at " + fault->origin + " " + record + ", not '" +
           got.fault + "'";
  }
  if (!got.fault.empty())
    return got.fault;
  return compareColumns({got.fields, expected.columns, expected.kept}, got) +
         compareFeatures(expected.features, got.features);
}

} // namespace ds::test
