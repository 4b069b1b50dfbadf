// The memory that compiled code observes into, and its reading as a Feature.
#pragma once

#include "abi/KernelAbi.h"
#include "runtime/jit/Buffer.h"

namespace ds {

class Accumulator {
public:
  explicit Accumulator(const Feature &declared);

  /// Null if there was no memory.
  std::byte *data() const { return memory.data(); }

  /// Merges the lanes' sums into the totals, and empties the lanes.
  void fold() { foldFrom(*this); }
  /// The same, with the lanes of another thread's accumulator.
  void foldFrom(Accumulator &other);
  /// Adds another thread's bins, which must not be weighted.
  void addBins(const Accumulator &other);
  Feature finish();

private:
  std::byte *element(size_t index) const;
  void foldPairs(const Accumulator &other);
  void foldExtremes(const Accumulator &other);
  void clearExtras();
  void collectBins(size_t index, uint32_t firstKey, uint32_t endKey);
  double weightOfBin(size_t index, uint32_t key) const;

  Feature feature;
  abi::ElementLayout layout;
  abi::ExtrasLayout extras;
  Buffer memory;
};

} // namespace ds
