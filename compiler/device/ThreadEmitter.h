// Builds one kernel of a sweep, in which each thread runs one record at a time.
#pragma once

#include "abi/DeviceAbi.h"
#include "abi/Image.h"
#include "compiler/lower/Emitter.h"

namespace ds::ir {

/// These are the same for NVIDIA and AMD.
inline constexpr unsigned globalSpace = 1, sharedSpace = 3;

class ThreadEmitter : public Emitter {
public:
  ThreadEmitter(FunctionOp source, const Sweep &sweep, const Image &image,
                Resources &resources);

  /// Calls a routine of the GPU's library that returns nothing.
  void call(const Twine &name, ValueRange arguments);
  void barrier();
  /// A member of abi::device::Sweep, or an element of one that is an array.
  Value sweepWord(size_t offset);
  Value sweepElement(size_t offset, uint64_t index, size_t elementBytes);
  /// The place of a service's sink among the sweep's.
  int64_t sinkOf(uint64_t service) const;
  Value allocatePrivate(uint64_t sizeBytes);
  Value allocateShared(uint64_t sizeBytes);

  const Sweep &sweep;
  const Image &image;
  Value sweepAddress, first, end; ///< The kernel's arguments.
  Value thread, block;
};

} // namespace ds::ir
