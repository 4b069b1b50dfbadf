#include "test/device/TestGpu.h"

#include "test/device/CudaApi.h"

namespace ds::test {

void checkCuda(int result) {
  if (result != CUDA_SUCCESS)
    throw std::runtime_error("CUDA's driver has failed with error " +
                             std::to_string(result));
}

void startGpu() {
  CUcontext context = nullptr;
  checkCuda(cuInit(0));
  checkCuda(cuCtxGetCurrent(&context));
  if (context)
    return;
  checkCuda(cuDevicePrimaryCtxRetain(&context, 0));
  checkCuda(cuCtxPushCurrent_v2(context));
}

// Nothing waits for the copy, as nothing would for an application's kernel.
std::shared_ptr<std::byte> copyToGpu(ByteSpan bytes) {
  startGpu();
  CUdeviceptr address = 0;
  checkCuda(cuMemAlloc_v2(&address, bytes.size()));
  checkCuda(cuMemcpyHtoDAsync_v2(address, bytes.data(), bytes.size(), nullptr));
  return {reinterpret_cast<std::byte *>(address),
          [=](std::byte *) { cuMemFree_v2(address); }};
}

BlockOnGpu::BlockOnGpu(Devices &devices, BlockInput block,
                       const std::function<bool(size_t)> &staysOnHost)
    : input(std::move(block)), devices(devices) {
  for (size_t i = 0; i < input.fields.size(); ++i) {
    FieldInput &field = input.inputs[i];
    field.patches.resize(input.setOf(i).patches.size());
    for (size_t p = 0;
         p < field.patches.size() && !(staysOnHost && staysOnHost(i)); ++p) {
      uint64_t sizeBytes =
          (cellsInMemory(input.setOf(i).patches[p]) - 1) * field.strideBytes +
          input.fields[i].recordBytes();
      field.patches[p] =
          arrays.emplace_back(copyToGpu({field.patches[p], sizeBytes})).get();
    }
  }
  Expected<Device *> found = devices.beginStep(input);
  if (!found)
    throw std::runtime_error(found.error().message);
  device = *found;
}

Devices makeDevices(uint64_t limitBytes) {
  auto budget = std::make_shared<DeviceBudget>();
  budget->limitBytes = limitBytes;
  return Devices(budget);
}

} // namespace ds::test
