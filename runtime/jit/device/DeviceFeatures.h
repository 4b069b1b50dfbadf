// A sweep's accumulators on a GPU, as abi/FoldedFeature.h describes them.
#pragma once

#include "runtime/device/DeviceRun.h"
#include "runtime/jit/Invocation.h"

namespace ds {

class DeviceFeatures {
public:
  DeviceFeatures(DeviceRun &run, Invocation &invocation,
                 const DeviceSweep &plan, uint64_t folds);

  /// For abi::Frame::features.
  std::byte *const *table() const { return run.putAll(addresses); }
  /// Adds them to the invocation's.
  void collect();

private:
  bool hasMemory(const Accumulator &accumulator) const;
  void collectFolds(uint32_t slot);
  void collectCounts(uint32_t slot);

  DeviceRun &run;
  const DeviceSweep &plan;
  const uint64_t folds;
  std::vector<std::pair<const Feature *, Accumulator *>> features;
  std::vector<std::byte *> addresses;
};

} // namespace ds
