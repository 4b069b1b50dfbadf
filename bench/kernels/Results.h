// Holds what a loop wrote, and compares other results with it.
#pragma once

#include "bench/kernels/Cases.h"

namespace ds::bench {

class Results {
public:
  Results(const Case &workload, const Input &input);

  /// Each of these includes the checksums.
  void runPlain();
  void run(Yardstick yardstick);
  void copyInput();

  /// Of the cache lines that any kernel must read, and of what it keeps.
  size_t neededBytes() const;
  size_t keptBytes() const;

  /// These end the program at the first difference.
  void expectSameAs(const Results &plain);
  /// Reads a step's files into this object's columns.
  void expectStored(const std::string &folder, int step, Results &plain);

  Work work{};
  /// Whether `specialize` had changed the param, at the last step checked.
  bool paramMoved = false;

private:
  const Column &columnAt(size_t index) const;
  size_t keptBytes(size_t index) const;

  const Case &workload;
  const Input &input;
  std::vector<Column> stored;
  std::vector<std::vector<std::byte>> memory;
  std::vector<const void *> in;
  std::vector<void *> out;
  std::vector<int64_t> sketch;
  std::vector<uint64_t> checksums;
};

} // namespace ds::bench
