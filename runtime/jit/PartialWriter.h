// Makes the part of a service that ends in a reduction. Its rows are summed in
// the part's own columns, so they take no other memory, and need no copy.
#pragma once

#include "runtime/jit/DirectGrid.h"
#include "runtime/jit/Kernel.h"

namespace ds {

/// What the reduction is given: the part that the service would have without
/// it.
struct ReductionInput {
  const Projection &projection;
  const BlockInput &block;
  Part fields;
  size_t firstCopy = 0;  ///< Those before it are the kernel's.
  uint64_t mostKept = 0; ///< Of the records or cells that the kernel sweeps.
  bool isHeld = false;   ///< The rank will keep the sums, for a window.
  uint64_t roomBytes = UINT64_MAX; ///< As in KernelInput.
};

class PartialWriter {
public:
  static std::unique_ptr<PartialWriter> forBins(const ReductionInput &input);
  static std::unique_ptr<PartialWriter> forGrids(const ReductionInput &input);
  virtual ~PartialWriter() = default;

  /// The columns, as large as they can be.
  virtual StepSchema columns() const = 0;
  /// Before the kernel runs. Even if this fails, it can run for other services.
  virtual Status begin(const Part &part, ServiceCall &call) = 0;
  /// Leaves the part with what its columns hold, but for their checksums.
  virtual Status finish(Part &part, const KernelInput &input) = 0;
  /// Those that the finished part leaves out, for a window to add.
  virtual std::vector<DirectGrid *> directGrids() { return {}; }

protected:
  template <class T>
  static T *columnOf(const Part &part, size_t column) {
    return reinterpret_cast<T *>(const_cast<std::byte *>(part.columns[column]));
  }
};

} // namespace ds
