// The stand-in's allocations and copies.
#include "test/device/emulator/StandIn.h"

#include <cstring>
#include <sys/mman.h>
#include <unistd.h>

using ds::test::GpuMemory;
using ds::test::StandIn;

namespace {

CUresult allocate(const char *call, CUdeviceptr *address, size_t size,
                  bool isManaged) {
  StandIn &own = StandIn::instance();
  return own.runInContext(call, [&](CUcontext current) {
    own.require(size > 0, "the size must not be 0");
    *address = own.memory.allocate(size, current, isManaged).first;
    return CUDA_SUCCESS;
  });
}

/// Looked up when the work is done, by which time they must still be there.
std::byte *bytesAt(CUdeviceptr address, size_t size, CUcontext current) {
  StandIn &own = StandIn::instance();
  std::byte *bytes = own.memory.translate(address, size, current);
  own.require(bytes,
              "the GPU's bytes must be in one allocation of this context");
  return bytes;
}

template <class T>
void setAnswer(void *place, T value) {
  std::memcpy(place, &value,
              sizeof(value)); // NOLINT(bugprone-sizeof-expression)
}

} // namespace

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size) {
  return allocate(__func__, address, size, false);
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t size, CUstream stream) {
  StandIn &own = StandIn::instance();
  return own.runInContext(__func__, [&](CUcontext current) {
    GpuMemory::Allocation &made = own.memory.allocate(size, current);
    made.isFromPool = made.isPending = true;
    *address = made.first;
    own.enqueue(stream, current, [&own, first = made.first] {
      own.require(own.memory.find(first),
                  "memory must be freed only after its allocation");
      own.memory.at(first).isPending = false;
    });
    return CUDA_SUCCESS;
  });
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned) {
  return allocate(__func__, address, size, true);
}

CUresult cuMemFree_v2(CUdeviceptr address) {
  StandIn &own = StandIn::instance();
  return own.runInContext(__func__, [&](CUcontext) {
    own.require(own.memory.free(address),
                "the address must have been allocated");
    return CUDA_SUCCESS;
  });
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes,
                                void **values, CUdeviceptr address) {
  StandIn &own = StandIn::instance();
  return own.run(__func__, [&] {
    const GpuMemory::Allocation none, *found = own.memory.find(address);
    const GpuMemory::Allocation &its = found ? *found : none;
    unsigned type = found ? CU_MEMORYTYPE_DEVICE
                    : own.isPinned(reinterpret_cast<void *>(address), 1)
                        ? CU_MEMORYTYPE_HOST
                        : 0;
    for (unsigned i = 0; i < count; ++i)
      switch (attributes[i]) {
      case CU_POINTER_ATTRIBUTE_CONTEXT:
        setAnswer(values[i], its.isFromPool ? nullptr : its.owner);
        break;
      case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        setAnswer(values[i], type);
        break;
      case CU_POINTER_ATTRIBUTE_BUFFER_ID:
        setAnswer(values[i], its.identity);
        break;
      case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        setAnswer(values[i], unsigned(its.isManaged));
        break;
      case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        setAnswer(values[i], found ? its.gpu : -2);
        break;
      case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        setAnswer(values[i], its.first);
        break;
      case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        setAnswer(values[i], its.sizeBytes);
        break;
      default:
        return CUDA_ERROR_INVALID_VALUE;
      }
    return CUDA_SUCCESS;
  });
}

CUresult cuMemHostRegister_v2(void *address, size_t size, unsigned) {
  StandIn &own = StandIn::instance();
  return own.runInContext(__func__, [&](CUcontext current) {
    auto first = reinterpret_cast<uint64_t>(address);
    own.require((first | size) % sysconf(_SC_PAGESIZE) == 0,
                "it must be whole pages");
    own.require(msync(address, size, MS_ASYNC) == 0,
                "the pages must be mapped");
    if (own.isPinned(address, size))
      return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    own.pinned[first] = {first + size, current};
    return CUDA_SUCCESS;
  });
}

CUresult cuMemHostUnregister(void *address) {
  StandIn &own = StandIn::instance();
  return own.runInContext(__func__, [&](CUcontext) {
    own.require(own.pinned.erase(reinterpret_cast<uint64_t>(address)) > 0,
                "a pinned range must begin there");
    own.require(msync(address, 1, MS_ASYNC) == 0,
                "the pages must still be mapped");
    return CUDA_SUCCESS;
  });
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t size,
                              CUstream stream) {
  StandIn &own = StandIn::instance();
  return own.runInContext(__func__, [&](CUcontext current) {
    // Nothing promises that it is read before the call returns. Tests rely on
    // that for the legacy stream alone.
    bool isReadLater = own.isPinned(from, size) || stream;
    std::string staged(static_cast<const char *>(from), isReadLater ? 0 : size);
    own.counts["uploadedBytes"] += size;
    own.enqueue(stream, current, [=, staged = std::move(staged)] {
      std::memcpy(bytesAt(to, size, current),
                  isReadLater ? from : staged.data(), size);
    });
    return CUDA_SUCCESS;
  });
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t size,
                              CUstream stream) {
  StandIn &own = StandIn::instance();
  return own.runInContext(__func__, [&](CUcontext current) {
    own.counts["downloadedBytes"] += size;
    own.counts["bytesToPinned"] += own.isPinned(to, size) ? size : 0;
    own.enqueue(stream, current,
                [=] { std::memcpy(to, bytesAt(from, size, current), size); });
    return CUDA_SUCCESS;
  });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t size,
                         CUstream stream) {
  StandIn &own = StandIn::instance();
  return own.runInContext(__func__, [&](CUcontext current) {
    own.enqueue(stream, current,
                [=] { std::memset(bytesAt(to, size, current), value, size); });
    return CUDA_SUCCESS;
  });
}
