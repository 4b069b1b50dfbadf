// A GPU for tests: the real one, or the stand-in.
#pragma once

#include "runtime/device/Devices.h"

namespace ds::test {

/// Throws unless it is CUDA's success.
void checkCuda(int result);
/// Starts the driver, and makes the first GPU's context current. Throws.
void startGpu();
/// It is freed with its last owner.
std::shared_ptr<std::byte> copyToGpu(ByteSpan bytes);

/// A block whose fields have been copied to the GPU, and put from there.
class BlockOnGpu {
public:
  /// The fields that `staysOnHost` names are left where they are.
  BlockOnGpu(Devices &devices, BlockInput block,
             const std::function<bool(size_t)> &staysOnHost = nullptr);
  BlockOnGpu(const BlockOnGpu &) = delete;
  BlockOnGpu &operator=(const BlockOnGpu &) = delete;
  ~BlockOnGpu() { devices.endStep(); }

  BlockInput input;
  Device *device = nullptr; ///< Null if there was nothing to copy.

private:
  Devices &devices;
  std::vector<std::shared_ptr<std::byte>> arrays;
};

Devices makeDevices(uint64_t limitBytes = 256 << 20);

} // namespace ds::test
