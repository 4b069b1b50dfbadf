// The little of CUDA's driver API that is used is declared here, so that a
// build needs no CUDA. test/device/ checks these numbers against NVIDIA's
// header.
#include "runtime/device/Driver.h"

#include "abi/DeviceAbi.h"
#include "runtime/device/CudaNumbers.h"
#include "runtime/support/Readable.h"

#include <array>
#include <atomic>
#include <dlfcn.h>
#include <link.h>
#include <map>
#include <mutex>

namespace ds {
namespace {

using Opaque = Driver::Handle;
using Address = const std::byte *;

struct Cuda {
  template <class... Parameters>
  struct Function {
    Function(Cuda *cuda, const char *name, bool isNeeded = true)
        : name(name), address(reinterpret_cast<int (*)(Parameters...)>(
                          dlsym(cuda->library, name))) {
      cuda->isWhole &= address || !isNeeded;
    }
    int operator()(Parameters... arguments) const {
      return address ? address(arguments...) : cu::notSupported;
    }

    const char *name;
    int (*address)(Parameters...);
  };

  void *library;
  bool isWhole = true;

  Function<int, const char **> errorName{this, "cuGetErrorName"};
  Function<unsigned, int *, void **, const void *> pointerAttributes{
      this, "cuPointerGetAttributes"};
  Function<Opaque> push{this, "cuCtxPushCurrent_v2"};
  Function<Opaque *> pop{this, "cuCtxPopCurrent_v2"},
      current{this, "cuCtxGetCurrent"};
  Function<int *> currentDevice{this, "cuCtxGetDevice"};
  Function<size_t *, int> limit{this, "cuCtxGetLimit"};
  Function<> waitForAll{this, "cuCtxSynchronize"};
  Function<int *, int> device{this, "cuDeviceGet"};
  Function<int *, int, int> deviceAttribute{this, "cuDeviceGetAttribute"};
  Function<int, unsigned *, int *> primaryState{this,
                                                "cuDevicePrimaryCtxGetState"};
  Function<Opaque *, int> retainPrimary{this, "cuDevicePrimaryCtxRetain"};
  Function<int> releasePrimary{this, "cuDevicePrimaryCtxRelease_v2"};
  Function<Opaque, Opaque *> streamContext{this, "cuStreamGetCtx"};
  Function<Opaque, int *> isCapturing{this, "cuStreamIsCapturing"};
  Function<Opaque> wait{this, "cuStreamSynchronize"};
  Function<std::byte **, size_t> allocate{this, "cuMemAlloc_v2"};
  Function<std::byte **, size_t, Opaque> allocateFromPool{
      this, "cuMemAllocAsync", /*isNeeded=*/false};
  Function<Address> free{this, "cuMemFree_v2"},
      unpin{this, "cuMemHostUnregister"};
  Function<Address, size_t, unsigned> pin{this, "cuMemHostRegister_v2"};
  Function<Address, Address, size_t, Opaque> upload{this,
                                                    "cuMemcpyHtoDAsync_v2"},
      download{this, "cuMemcpyDtoHAsync_v2"};
  Function<Address, unsigned char, size_t, Opaque> fill{this,
                                                        "cuMemsetD8Async"};
  Function<Opaque *, const char *, unsigned, int *, void **> load{
      this, "cuModuleLoadDataEx"};
  Function<Opaque> unload{this, "cuModuleUnload"};
  Function<Opaque *, Opaque, const char *> findKernel{this,
                                                      "cuModuleGetFunction"};
  Function<int *, int, Opaque> kernelAttribute{this, "cuFuncGetAttribute"};
  Function<Opaque, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
           unsigned, Opaque, void **, void **>
      launch{this, "cuLaunchKernel"};
};

std::atomic<const Cuda *> loadedCuda;

/// Asking for a library by name searches the disk, so that is done only when
/// the process has loaded more.
const Cuda *findCuda() {
  if (const Cuda *found = loadedCuda)
    return found;
  static std::atomic<uint64_t> loadsSeen;
  uint64_t loads = 0;
  dl_iterate_phdr(
      [](dl_phdr_info *info, size_t, void *count) {
        *static_cast<uint64_t *>(count) = info->dlpi_adds;
        return 1;
      },
      &loads);
  if (loads == loadsSeen)
    return nullptr;
  if (void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD)) {
    static const Cuda cuda{library};
    loadedCuda = cuda.isWhole ? &cuda : nullptr;
  } else {
    dlerror();
  }
  loadsSeen = loads;
  return loadedCuda;
}

const Cuda &cuda() { return *loadedCuda; }

Status checked(const char *call, int result) {
  if (result == 0)
    return {};
  const char *name = nullptr;
  cuda().errorName(result, &name);
  return Error{std::string(call) + " failed with " +
               (name ? name : std::to_string(result))};
}

/// Twice if need be, since a call may report the failure of an earlier one.
int askOf(const void *address, std::span<int> attributes, void **answers) {
  auto ask = [&] {
    return cuda().pointerAttributes(attributes.size(), attributes.data(),
                                    answers, address);
  };
  return ask() == 0 ? 0 : ask();
}

/// One of the application's, if any is known.
Opaque contextOn(int gpu) {
  Opaque context = nullptr;
  int own = 0, isActive = 0;
  unsigned flags = 0;
  if (cuda().current(&context) == 0 && context &&
      cuda().currentDevice(&own) == 0 && own == gpu)
    return context;
  if (cuda().primaryState(gpu, &flags, &isActive) != 0 || !isActive ||
      cuda().retainPrimary(&context, gpu) != 0)
    return nullptr;
  cuda().releasePrimary(gpu);
  return context;
}

} // namespace

template <class Function, class... Arguments>
Status Driver::call(const Function &function, Arguments... arguments) const {
  if (Status pushed = checked(cuda().push.name, cuda().push(context)); !pushed)
    return pushed;
  int result = function(arguments...);
  Handle popped = nullptr;
  cuda().pop(&popped);
  return checked(function.name, result);
}

Expected<Driver::Allocation> Driver::locate(const void *address) {
  if (!findCuda())
    return Allocation();
  unsigned type = 0, isManaged = 0;
  int ordinal = 0;
  Handle context = nullptr;
  Address first = nullptr;
  size_t sizeBytes = 0;
  std::array<int, 6> asked = {cu::pointerMemoryType, cu::pointerIsManaged,
                              cu::pointerOrdinal,    cu::pointerContext,
                              cu::pointerRangeStart, cu::pointerRangeSize};
  std::array<void *, 6> answers = {&type,    &isManaged, &ordinal,
                                   &context, &first,     &sizeBytes};
  int result = askOf(address, asked, answers.data());
  // A GPU that has failed must not keep the host's arrays from being written.
  if (result != 0 && result != cu::notInitialized && !isReadable(address))
    return Error{
        "is not in the host's memory, and " +
        checked(cuda().pointerAttributes.name, result).error().message};
  if (result != 0 || (type != cu::deviceMemory && !isManaged))
    return Allocation();
  // Memory from a pool, or mapped by hand, belongs to no context.
  if (int gpu = 0; !context && cuda().device(&gpu, ordinal) == 0)
    context = contextOn(gpu);
  if (!context)
    return Error{"is on a GPU for which the process has no CUDA context"};

  // Never destroyed: a tap may be flushed while the process exits.
  static std::mutex mutex;
  static auto &drivers = *new std::map<Handle, Driver>;
  std::lock_guard lock(mutex);
  return Allocation{&drivers.emplace(context, Driver(context)).first->second,
                    first + sizeBytes, isManaged != 0};
}

Status Driver::visit(int gpu,
                     const std::function<Status(const Driver &)> &work) {
  Handle context = contextOn(gpu);
  if (context)
    return work(Driver(context));
  if (Status made = checked(cuda().retainPrimary.name,
                            cuda().retainPrimary(&context, gpu));
      !made)
    return made;
  Status done = work(Driver(context));
  cuda().releasePrimary(gpu);
  return done;
}

Opaque Driver::ownStream() {
  return reinterpret_cast<Handle>(cu::threadStream);
}

Expected<int> Driver::gpu() const {
  int device = 0;
  if (Status known = call(cuda().currentDevice, &device); !known)
    return known.error();
  return device;
}

Expected<std::string> Driver::processor() const {
  Expected<int> device = gpu();
  if (!device)
    return device.error();
  int major = 0, minor = 0;
  Status known =
      call(cuda().deviceAttribute, &major, cu::majorCapability, *device);
  if (known)
    known = call(cuda().deviceAttribute, &minor, cu::minorCapability, *device);
  if (!known)
    return known.error();
  return "sm_" + std::to_string(10 * major + minor);
}

uint64_t Driver::identityOf(const std::byte *address) const {
  uint64_t identity = 0;
  int asked = cu::pointerBufferId;
  void *answer = &identity;
  return askOf(address, {&asked, 1}, &answer) == 0 ? identity : 0;
}

Expected<bool> Driver::canUse(Handle stream) const {
  int capture = 0;
  Handle own = nullptr;
  if (Status asked = call(cuda().isCapturing, stream, &capture); !asked)
    return asked.error();
  if (capture != 0)
    return Error{"its CUDA stream is capturing a graph, so the arrays have not "
                 "been computed yet"};
  if (Status asked = call(cuda().streamContext, stream, &own); !asked)
    return asked.error();
  return own == context;
}

Status Driver::waitForAll() const { return call(cuda().waitForAll); }
Status Driver::wait(Handle stream) const { return call(cuda().wait, stream); }

Expected<std::byte *> Driver::allocate(uint64_t sizeBytes) const {
  std::byte *address = nullptr;
  if (Status made = call(cuda().allocate, &address, sizeBytes); !made)
    return made.error();
  return address;
}

Expected<std::byte *> Driver::allocateLasting(uint64_t sizeBytes,
                                              Handle stream) const {
  std::byte *address = nullptr;
  if (Status made = call(cuda().allocateFromPool, &address, sizeBytes, stream);
      !made)
    return made.error();
  return address;
}

void Driver::free(std::byte *address) const {
  (void)call(cuda().free, address);
}

Status Driver::pin(std::byte *pages, uint64_t sizeBytes) const {
  return call(cuda().pin, pages, sizeBytes, 0U);
}

void Driver::unpin(std::byte *pages) const { (void)call(cuda().unpin, pages); }

Status Driver::upload(std::byte *to, ByteSpan from, Handle stream) const {
  return call(cuda().upload, to, from.data(), from.size(), stream);
}

Status Driver::download(std::span<std::byte> to, const std::byte *from,
                        Handle stream) const {
  return call(cuda().download, to.data(), from, to.size(), stream);
}

Status Driver::clear(std::byte *to, uint64_t sizeBytes, Handle stream) const {
  return call(cuda().fill, to, uint8_t{0}, sizeBytes, stream);
}

Expected<Opaque> Driver::load(const std::string &code) const {
  std::array<char, 512> log{};
  std::array<int, 2> options = {cu::errorLog, cu::errorLogBytes};
  std::array<void *, 2> values = {log.data(),
                                  reinterpret_cast<void *>(log.size() - 1)};
  Handle module = nullptr;
  if (Status loaded =
          call(cuda().load, &module, code.c_str(), unsigned(options.size()),
               options.data(), values.data());
      !loaded)
    return Error{loaded.error().message + (log[0] ? ": " : "") + log.data()};
  return module;
}

void Driver::unload(Handle module) const { (void)call(cuda().unload, module); }

Expected<Opaque> Driver::findKernel(Handle module,
                                    const std::string &name) const {
  Handle kernel = nullptr;
  int neededBytes = 0;
  size_t stackBytes = 0;
  Status found = call(cuda().findKernel, &kernel, module, name.c_str());
  if (found)
    found = call(cuda().kernelAttribute, &neededBytes, cu::localBytes, kernel);
  if (found)
    found = call(cuda().limit, &stackBytes, cu::stackLimit);
  if (!found)
    return found.error();
  // The driver would grow the stack of every thread, and keep that memory.
  if (size_t(neededBytes) > stackBytes)
    return Error{
        "a kernel needs more stack than the application's threads have"};
  return kernel;
}

Status Driver::launch(Handle kernel, uint64_t blocks,
                      std::span<uint64_t> arguments, Handle stream) const {
  std::vector<void *> addresses;
  for (uint64_t &argument : arguments)
    addresses.push_back(&argument);
  if (blocks > INT32_MAX)
    return Error{"a kernel would have too many blocks"};
  return call(cuda().launch, kernel, unsigned(blocks), 1U, 1U,
              unsigned(abi::device::blockThreads), 1U, 1U, 0U, stream,
              addresses.data(), static_cast<void **>(nullptr));
}

} // namespace ds
