#pragma once

#include "runtime/journal/OutputFolder.h"
#include "runtime/model/Block.h"

#include <gmock/gmock.h>
#include <random>

#define ASSERT_OK(expression)                                                  \
  do {                                                                         \
    const auto &outcome = (expression);                                        \
    ASSERT_TRUE(bool(outcome)) << outcome.error().message;                     \
  } while (false)

namespace ds::test {

/// The error's message, or a word that no message contains.
template <class Result>
std::string failureOf(const Result &result) {
  return result ? "<success>" : result.error().message;
}

struct TemporaryFolder {
  Path path = Path(testing::TempDir()) / ("ds-test-" + uniqueName());
  TemporaryFolder() { std::filesystem::create_directories(path); }
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }
};

/// The same numbers on every run, so that a failure can be repeated.
inline std::mt19937 repeatableRandom(unsigned seed = 1) {
  return std::mt19937(seed);
}

/// A raw block of three unlike fields, with bytes that depend on the step.
inline Block sampleBlock(int64_t step, uint64_t count) {
  Part part{StepSchema::ofRecords({{"x", ScalarType::F64, 3},
                                   {"id", ScalarType::I32},
                                   {"flag", ScalarType::U8}},
                                  count)};
  std::vector<std::byte *> columns = *allocateColumns(part);
  std::mt19937 random(step);
  for (size_t i = 0; i < columns.size(); ++i)
    std::generate_n(columns[i], part.columnBytes(i),
                    [&] { return std::byte(random()); });
  part.characterize();
  return {.stream = "atoms", .step = step, .seen = count, .parts = {part}};
}

/// Every column's bytes, for comparing blocks.
inline std::vector<Bytes> recordsOf(const Block &block) {
  std::vector<Bytes> columns;
  for (const Part &part : block.parts)
    for (size_t i = 0; i < part.fields.size(); ++i)
      columns.push_back(copyBytes(part.columns[i], part.columnBytes(i)));
  return columns;
}

} // namespace ds::test
