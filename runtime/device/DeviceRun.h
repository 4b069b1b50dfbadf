// A GPU's work on one block. After a failure every call does nothing, so that
// callers need to look only before they use a result.
#pragma once

#include "abi/DeviceAbi.h"
#include "runtime/device/Device.h"
#include "runtime/reduce/Rows.h"

namespace ds {

class DeviceRun {
public:
  /// With no code, it can only copy.
  explicit DeviceRun(Device &device, const DeviceCode *code = nullptr);
  DeviceRun(const DeviceRun &) = delete;
  DeviceRun &operator=(const DeviceRun &) = delete;
  ~DeviceRun() { wait(); }

  /// What is allocated while it lives is then given back.
  class Scope {
  public:
    explicit Scope(DeviceRun &run)
        : memory(run.device.memory), depth(memory.depth()) {}
    Scope(const Scope &) = delete;
    Scope &operator=(const Scope &) = delete;
    ~Scope() { memory.takeBack(depth); }

  private:
    DeviceMemory &memory;
    size_t depth;
  };

  explicit operator bool() const { return !failure; }
  /// This block does not suit the GPU, though a later one may.
  void decline(Error why);
  /// The GPU or its driver is at fault, so the code is not tried again.
  void fail(Error why);

  template <class T>
  T *allocate(uint64_t count) {
    return reinterpret_cast<T *>(allocateBytes(count * sizeof(T)));
  }
  template <class T>
  T *allocateZeros(uint64_t count) {
    T *zeros = allocate<T>(count);
    clear(zeros, count * sizeof(T));
    return zeros;
  }
  /// A copy on the GPU.
  template <class Items>
  auto *putAll(const Items &items) {
    auto *copy = allocate<std::decay_t<decltype(items[0])>>(items.size());
    upload(copy, std::as_bytes(std::span(items)));
    return copy;
  }
  template <class T>
  T *put(const T &value) {
    return putAll(std::span(&value, 1));
  }
  /// Waits for it. Zeros after a failure.
  template <class T>
  std::vector<T> get(const T *from, uint64_t count) {
    std::vector<T> copy(count);
    download(std::as_writable_bytes(std::span(copy)), from);
    wait();
    return *this ? std::move(copy) : std::vector<T>(count);
  }
  /// The most that one buffer should take, of what is passed through in pieces.
  uint64_t stagingBytes() const;

  void clear(void *to, uint64_t sizeBytes);
  void upload(void *to, ByteSpan from);
  /// For bytes that outlive the run, and so need no copy on the host.
  void uploadInPlace(void *to, ByteSpan from);
  void download(std::span<std::byte> to, const void *from);
  void wait();

  /// One of the library's kernels, on at least so many threads.
  template <class... Arguments>
  void launch(const std::string &name, uint64_t threads,
              Arguments... arguments) {
    launchIn(loadedLibrary(), code->library, name, threads,
             {uint64_t(arguments)...});
  }
  /// Likewise, one of a sweep's.
  void launchSweep(const std::string &name, uint64_t threads, const void *frame,
                   const abi::device::Sweep *sweep, uint64_t first,
                   uint64_t end) {
    launchIn(*program, code->kernels, name, threads,
             {uint64_t(frame), uint64_t(sweep), first, end});
  }

  /// A table whose sums the host would have rounded otherwise.
  struct Rounding {
    RowLayout layout;
    uint64_t terms = 0;
    std::vector<double> largestTerms; ///< For each word of a row.
  };

  Device &device;
  const DeviceCode *const code;
  DeviceProgram *const program; ///< Null if there is no code.
  std::optional<Error> failure;
  bool hasLaunched = false;
  std::map<const void *, Rounding> roundings; ///< By the host's rows.
  std::string hostReason; ///< Of a sweep that has read the GPU's memory.
  /// Why the cells that a kernel has made for a window could not stay.
  std::optional<Error> windowReason;

private:
  std::byte *allocateBytes(uint64_t sizeBytes);
  DeviceProgram &loadedLibrary();
  void launchIn(DeviceProgram &in, const std::string &text,
                const std::string &name, uint64_t threads,
                std::vector<uint64_t> arguments);
  void check(const Status &status);

  DeviceProgram *library = nullptr;
  std::list<Bytes> uploading;
  bool isBusy = false;
};

} // namespace ds
