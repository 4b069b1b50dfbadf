#include "test/device/emulator/StandIn.h"

#include <algorithm>
#include <cstdio>
#include <utility>

namespace ds::test {

StandIn &StandIn::instance() {
  static auto &only = *new StandIn;
  return only;
}

// Never destroyed, since a tap may be flushed while the process exits.
std::vector<CUcontext> &StandIn::contextStack() {
  static auto &stacks = *new std::list<std::vector<CUcontext>>;
  thread_local std::vector<CUcontext> &own = stacks.emplace_back();
  return own;
}

CUresult StandIn::run(const char *name, const std::function<CUresult()> &body) {
  std::lock_guard lock(mutex);
  call = name;
  if (!isStarted)
    return CUDA_ERROR_NOT_INITIALIZED;
  if (hasEnded)
    return CUDA_ERROR_DEINITIALIZED;
  uint64_t number = ++counts[name];
  auto [first, last] = failures[name];
  return number >= first && number <= last ? CUDA_ERROR_OUT_OF_MEMORY : body();
}

CUresult StandIn::runInContext(const char *name,
                               const std::function<CUresult(CUcontext)> &body) {
  return run(name, [&] {
    require(!contextStack().empty() && contextStack().back()->isAlive,
            "a context must be current");
    CUcontext current = contextStack().back();
    return current->fault ? current->fault : body(current);
  });
}

void StandIn::require(bool holds, const char *rule) const {
  if (holds)
    return;
  std::fprintf(stderr, "stand-in driver: %s: %s\n", call, rule);
  std::abort();
}

CUstream StandIn::resolve(CUstream stream, CUcontext current) {
  auto number = reinterpret_cast<uintptr_t>(stream);
  if (number <= 2)
    return number == 2 ? &current->perThread : &current->legacy;
  require(
      std::ranges::any_of(streams, [&](auto &each) { return &each == stream; }),
      "the stream must exist");
  return stream;
}

void StandIn::enqueue(CUstream stream, CUcontext current,
                      std::function<void()> work) {
  stream = resolve(stream, current);
  require(stream->context == current,
          "the stream must be of the current context");
  require(!stream->isCapturing,
          "this would become part of the application's graph");
  stream->work.push_back(std::move(work));
}

CUresult StandIn::drain(CUstream stream) {
  require(!stream->isCapturing,
          "a stream that is capturing must not be waited for");
  try {
    for (const auto &work : std::exchange(stream->work, {}))
      work();
  } catch (const std::runtime_error &fault) {
    std::fprintf(stderr, "stand-in driver: a kernel has faulted: %s\n",
                 fault.what());
    stream->context->fault = CUDA_ERROR_ILLEGAL_ADDRESS;
  }
  return stream->context->fault;
}

CUresult StandIn::drainAll(CUcontext context) {
  // The tap's own first, so that it cannot rely on the order.
  drain(&context->perThread);
  for (CUstream_st &stream : streams)
    if (stream.context == context)
      drain(&stream);
  return drain(&context->legacy);
}

bool StandIn::isPinned(const void *address, uint64_t sizeBytes) const {
  auto first = reinterpret_cast<uint64_t>(address);
  auto next = pinned.lower_bound(first + sizeBytes);
  if (next == pinned.begin() || std::prev(next)->second.first <= first)
    return false;
  --next;
  require(next->first <= first && first + sizeBytes <= next->second.first,
          "the host's bytes must be in one pinned range, or in none");
  return true;
}

} // namespace ds::test

using ds::test::StandIn;

uint64_t standInCount(const char *what) {
  StandIn &own = StandIn::instance();
  std::lock_guard lock(own.mutex);
  own.counts["usedBytes"] = own.memory.usedBytes;
  own.counts["peakBytes"] = own.memory.peakBytes;
  own.counts["modules"] = own.modules.size();
  own.counts["pinnedRanges"] = own.pinned.size();
  own.counts["contextDepth"] = StandIn::contextStack().size();
  return own.counts[what];
}

void standInFail(const char *call, uint64_t skipped, uint64_t times) {
  uint64_t before = standInCount(call) + skipped;
  StandIn::instance().failures[call] = {before + 1, before + times};
}

void standInRewrite(const char *from, const char *to) {
  StandIn::instance().rewrite = {from, to};
}
