// The state of a stand-in for libcuda. Work on a stream is put off until
// something waits for it, so that a caller who does not wait sees old data. A
// call that breaks a documented rule ends the process.
#pragma once

#include "test/device/emulator/Memory.h"
#include "test/device/emulator/Ptx.h"

#include <atomic>
#include <list>
#include <mutex>

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names.
struct CUstream_st {
  CUcontext context = nullptr;
  std::list<std::function<void()>> work;
  bool isCapturing = false;
};

struct CUfunc_st {
  const ds::ptx::Kernel &kernel;
  CUcontext context;
};

struct CUmod_st {
  CUcontext context = nullptr;
  ds::ptx::Module code;
  std::vector<uint64_t> variables;
  std::list<CUfunc_st> functions;
};

struct CUctx_st {
  bool isAlive = true;
  int gpu = 0; ///< Only the first of the two has a primary context.
  /// Once a kernel has faulted, every call fails.
  CUresult fault = CUDA_SUCCESS;
  CUstream_st legacy{this}, perThread{this};
};
// NOLINTEND(readability-identifier-naming)

namespace ds::test {

struct StandIn {
  static StandIn &instance();
  static std::vector<CUcontext> &contextStack();

  /// Runs the body of the call `name`, unless that is to fail.
  CUresult run(const char *name, const std::function<CUresult()> &body);
  /// The same, for a call that needs a current context.
  CUresult runInContext(const char *name,
                        const std::function<CUresult(CUcontext)> &body);
  /// Ends the process unless the rule holds.
  void require(bool holds, const char *rule) const;

  CUstream resolve(CUstream stream, CUcontext current);
  void enqueue(CUstream stream, CUcontext current, std::function<void()> work);
  CUresult drain(CUstream stream);
  CUresult drainAll(CUcontext context);
  /// Whether all the bytes are in one pinned range; they must not be partly so.
  bool isPinned(const void *address, uint64_t sizeBytes) const;

  std::recursive_mutex mutex;
  const char *call = "";
  bool isStarted = false;
  std::atomic<bool> hasEnded = false; ///< The process is exiting.
  CUctx_st primary{.isAlive = false};
  int primaryHolders = 0;
  std::list<CUctx_st> contexts;
  std::list<CUstream_st> streams;
  std::list<CUmod_st> modules;
  GpuMemory memory;
  std::map<uint64_t, std::pair<uint64_t, CUcontext>> pinned; ///< To their ends.

  /// For each call and a few kinds of bytes.
  std::map<std::string, uint64_t> counts;
  /// By name, the numbers of the first call that fails and of the last.
  std::map<std::string, std::pair<uint64_t, uint64_t>> failures;
  std::pair<std::string, std::string> rewrite;
};

} // namespace ds::test

// For tests.
extern "C" {
/// Also "usedBytes", "peakBytes", "modules", "pinnedRanges" and "contextDepth".
uint64_t standInCount(const char *what);
/// After `skipped` more calls of that name, so many fail.
void standInFail(const char *call, uint64_t skipped, uint64_t times);
/// Replaces this text in the code that is loaded from now on.
void standInRewrite(const char *from, const char *to);
}
