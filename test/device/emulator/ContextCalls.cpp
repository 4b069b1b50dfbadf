// The stand-in's devices, contexts and streams. $DS_TEST_GPU is its compute
// capability, such as 86. With $DS_TEST_COUNT_LAUNCHES, it prints their number
// at exit.
#include "test/device/emulator/StandIn.h"

#include <cinttypes>
#include <cstdio>

using ds::test::StandIn;

namespace {

template <class T, class Value>
CUresult answer(T *place, Value value) {
  *place = value;
  return CUDA_SUCCESS;
}

void destroy(CUcontext context) {
  StandIn &own = StandIn::instance();
  own.memory.freeAllOf(context);
  own.modules.remove_if(
      [&](const CUmod_st &each) { return each.context == context; });
  own.streams.remove_if(
      [&](const CUstream_st &each) { return each.context == context; });
  std::erase_if(own.pinned, [&](const auto &each) {
    return each.second.second == context;
  });
  context->isAlive = false;
  context->fault = CUDA_SUCCESS;
}

} // namespace

CUresult cuInit(unsigned) {
  [[maybe_unused]] static int once = std::atexit([] {
    StandIn::instance().hasEnded = true;
    if (std::getenv("DS_TEST_COUNT_LAUNCHES"))
      std::fprintf(stderr, "stand-in driver: %" PRIu64 " launches\n",
                   standInCount("cuLaunchKernel"));
  });
  return answer(&StandIn::instance().isStarted, true);
}

CUresult cuGetErrorName(CUresult error, const char **name) {
  return answer(
      name, error == CUDA_ERROR_OUT_OF_MEMORY     ? "CUDA_ERROR_OUT_OF_MEMORY"
            : error == CUDA_ERROR_INVALID_PTX     ? "CUDA_ERROR_INVALID_PTX"
            : error == CUDA_ERROR_ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS"
                                                  : nullptr);
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  return StandIn::instance().run(__func__, [&] {
    return ordinal == 0 || ordinal == 1 ? answer(device, ordinal)
                                        : CUDA_ERROR_INVALID_VALUE;
  });
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute,
                              CUdevice) {
  return StandIn::instance().run(__func__, [&] {
    const char *given = std::getenv("DS_TEST_GPU");
    int capability = given ? std::stoi(given) : 90;
    return attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
               ? answer(value, capability / 10)
           : attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR
               ? answer(value, capability % 10)
               : CUDA_ERROR_INVALID_VALUE;
  });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice, unsigned *flags, int *isActive) {
  StandIn &own = StandIn::instance();
  *flags = 0;
  return own.run(__func__,
                 [&] { return answer(isActive, own.primary.isAlive); });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice) {
  StandIn &own = StandIn::instance();
  return own.run(__func__, [&] {
    ++own.primaryHolders;
    own.primary.isAlive = true;
    return answer(context, &own.primary);
  });
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice) {
  StandIn &own = StandIn::instance();
  return own.run(__func__, [&] {
    own.require(own.primaryHolders > 0, "the context must have been retained");
    if (--own.primaryHolders == 0)
      destroy(&own.primary);
    return CUDA_SUCCESS;
  });
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice) {
  StandIn &own = StandIn::instance();
  return own.run(__func__, [&] {
    destroy(&own.primary);
    return CUDA_SUCCESS;
  });
}

CUresult cuCtxCreate_v2(CUcontext *context, unsigned, CUdevice gpu) {
  StandIn &own = StandIn::instance();
  return own.run(__func__, [&] {
    CUctx_st &made = own.contexts.emplace_back();
    made.gpu = gpu;
    return answer(context, StandIn::contextStack().emplace_back(&made));
  });
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
  StandIn &own = StandIn::instance();
  return own.run(__func__, [&] {
    own.require(context && context->isAlive, "the context must exist");
    StandIn::contextStack().push_back(context);
    return CUDA_SUCCESS;
  });
}

CUresult cuCtxPopCurrent_v2(CUcontext *context) {
  StandIn &own = StandIn::instance();
  return own.run(__func__, [&] {
    own.require(!StandIn::contextStack().empty(), "a context must be current");
    *context = StandIn::contextStack().back();
    StandIn::contextStack().pop_back();
    return CUDA_SUCCESS;
  });
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  return StandIn::instance().run(__func__, [&] {
    const std::vector<CUcontext> &stack = StandIn::contextStack();
    return answer(context, stack.empty() ? nullptr : stack.back());
  });
}

CUresult cuCtxGetDevice(CUdevice *device) {
  if (const std::vector<CUcontext> &stack = StandIn::contextStack();
      !stack.empty() && !stack.back()->isAlive)
    return CUDA_ERROR_CONTEXT_IS_DESTROYED;
  return StandIn::instance().runInContext(__func__, [&](CUcontext current) {
    return answer(device, current->gpu);
  });
}

CUresult cuCtxGetLimit(size_t *value, CUlimit limit) {
  return StandIn::instance().runInContext(__func__, [&](CUcontext) {
    return limit == CU_LIMIT_STACK_SIZE ? answer(value, 1024)
                                        : CUDA_ERROR_INVALID_VALUE;
  });
}

CUresult cuCtxSynchronize() {
  StandIn &own = StandIn::instance();
  return own.runInContext(
      __func__, [&](CUcontext current) { return own.drainAll(current); });
}

CUresult cuStreamCreate(CUstream *stream, unsigned) {
  StandIn &own = StandIn::instance();
  return own.runInContext(__func__, [&](CUcontext current) {
    return answer(stream, &own.streams.emplace_back(CUstream_st{current}));
  });
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context) {
  StandIn &own = StandIn::instance();
  return own.runInContext(__func__, [&](CUcontext current) {
    return answer(context, own.resolve(stream, current)->context);
  });
}

CUresult cuStreamSynchronize(CUstream stream) {
  StandIn &own = StandIn::instance();
  return own.runInContext(__func__, [&](CUcontext current) {
    return own.drain(own.resolve(stream, current));
  });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
  StandIn &own = StandIn::instance();
  return own.runInContext(__func__, [&](CUcontext current) {
    return answer(status, own.resolve(stream, current)->isCapturing
                              ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                              : CU_STREAM_CAPTURE_STATUS_NONE);
  });
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode) {
  return answer(&stream->isCapturing, true);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *) {
  return answer(&stream->isCapturing, false);
}
