#include "bench/gpu/KernelAlone.h"

#include "runtime/config/Operators.h"
#include "runtime/exec/CompileWorker.h"
#include "runtime/jit/device/DeviceColumns.h"
#include "test/device/TestGpu.h"

namespace ds::bench {
namespace {

template <class T>
T orThrow(Expected<T> result) {
  if (!result)
    throw std::runtime_error(result.error().message);
  return std::move(*result);
}

struct KernelAlone {
  KernelAlone(const void *records, uint64_t count) {
    Field x{"x", ScalarType::F64, 3};
    block.add(x, Domain::ofLength(count, ""),
              {x.recordBytes(), {static_cast<const std::byte *>(records)}});
    device = orThrow(devices.beginStep(block));

    CompileWorker compiler;
    CheckedProgram checked = orThrow(
        compiler.check({"box", orThrow(loadOperators({{"std:box"}}, {}))}));
    params = checked.params;
    if (!assign(params, orThrow(parseParamAssignment("hi=[0.5, 0.5, 0.4]"))))
      throw std::runtime_error("std:box has no param 'hi'");
    auto service = std::make_shared<Service>();
    service->program = checked.program;
    kernel = orThrow(Kernel::load(
        compiler.fuse({service}, block.layout(), hostTarget()).image));
  }

  int64_t run() const {
    DeviceRun onGpu(*device, kernel->deviceCode());
    ServiceCall call{&params};
    call.takeFromDevice = [](DeviceColumns &columns) {
      for (uint64_t first = 0; first < columns.count;
           first += columns.pieceRecords)
        columns.make(first,
                     std::min(first + columns.pieceRecords, columns.count));
    };
    uint64_t kept =
        kernel->run({.block = &block, .device = &onGpu}, {&call, 1})[0].kept;
    onGpu.wait();
    if (!onGpu)
      throw std::runtime_error(onGpu.failure->message);
    return int64_t(kept);
  }

  Devices devices = test::makeDevices();
  BlockInput block;
  Device *device = nullptr;
  ParamSet params;
  std::shared_ptr<const Kernel> kernel;
};

} // namespace

std::function<int64_t()> prepareKernelAlone(const void *records,
                                            uint64_t count) {
  return [own = std::make_shared<KernelAlone>(records, count)] {
    return own->run();
  };
}

} // namespace ds::bench
