// The memory that compiled code observes into, and its reading as a Feature.
#pragma once

#include "abi/KernelAbi.h"
#include "runtime/jit/Buffer.h"

namespace ds {

class Accumulator {
public:
  explicit Accumulator(const Feature &declared);

  /// Null if there was no memory.
  std::byte *data() const { return totals.data() ? memory.data() : nullptr; }

  /// Merges the lanes' sums into the totals, and empties the lanes.
  void fold() { foldFrom(*this); }
  /// The same, with the lanes of another thread's accumulator, or a GPU's.
  void foldFrom(Accumulator &other);
  /// Adds another thread's bins, unless they are weighted, and so were folded.
  void addBins(const Accumulator &other);
  Feature finish();

private:
  std::byte *element(size_t index) const;
  void foldPairs(const Accumulator &other);
  void foldExtremes(const Accumulator &other);
  void clearExtras();
  /// Calls `visit` for each run of an element's bins that may be in use.
  void forEachRun(size_t index,
                  const std::function<void(uint32_t, uint32_t)> &visit) const;
  void flag(size_t index, uint32_t key) const;
  void foldBins(const Accumulator &other);
  double &totalOf(size_t index, uint32_t key) const;
  double weightOfBin(size_t index, uint32_t key) const;

  Feature feature;
  abi::ElementLayout layout;
  abi::ExtrasLayout extras;
  Buffer memory;
  Buffer totals; ///< Of the bins, if they are folded.
};

} // namespace ds
