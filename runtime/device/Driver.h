// A GPU's driver, in the application's own context. Cuda.cpp is all that the
// runtime knows of NVIDIA's. Each call leaves the thread's context as it was.
#pragma once

#include "runtime/support/Wire.h"

#include <functional>

namespace ds {

class Driver {
public:
  using Handle = void *;

  struct Allocation {
    Driver *driver = nullptr; ///< For its context; null for host memory.
    const std::byte *end = nullptr;
    bool isManaged = false; ///< The host can read it too.
  };

  /// Where an address lies. This never loads a driver, nor starts one: if the
  /// application has not, all memory is the host's.
  static Expected<Allocation> locate(const void *address);

  /// Calls `work` in some context on that GPU. If the application has none
  /// left, one is made for the while.
  static Status visit(int gpu,
                      const std::function<Status(const Driver &)> &work);

  /// The calling thread's default one.
  static Handle ownStream();

  /// Which GPU the context is on.
  Expected<int> gpu() const;
  /// Such as "sm_86".
  Expected<std::string> processor() const;
  /// No other allocation of this process has had the same; 0 if it is gone.
  uint64_t identityOf(const std::byte *address) const;

  /// Whether the stream is of this context. Fails if it is recording a graph.
  Expected<bool> canUse(Handle stream) const;
  Status waitForAll() const;
  Status wait(Handle stream) const;

  Expected<std::byte *> allocate(uint64_t sizeBytes) const;
  /// Memory that belongs to the GPU, and so outlasts the context.
  Expected<std::byte *> allocateLasting(uint64_t sizeBytes,
                                        Handle stream) const;
  /// No work may still be using it.
  void free(std::byte *address) const;
  Status pin(std::byte *pages, uint64_t sizeBytes) const;
  void unpin(std::byte *pages) const;

  /// These may use the host's bytes until the stream has been waited for.
  Status upload(std::byte *to, ByteSpan from, Handle stream) const;
  Status download(std::span<std::byte> to, const std::byte *from,
                  Handle stream) const;
  Status clear(std::byte *to, uint64_t sizeBytes, Handle stream) const;

  Expected<Handle> load(const std::string &code) const;
  void unload(Handle module) const;
  Expected<Handle> findKernel(Handle module, const std::string &name) const;
  Status launch(Handle kernel, uint64_t blocks, std::span<uint64_t> arguments,
                Handle stream) const;

private:
  explicit Driver(Handle context) : context(context) {}

  template <class Function, class... Arguments>
  Status call(const Function &function, Arguments... arguments) const;

  Handle context;
};

} // namespace ds
