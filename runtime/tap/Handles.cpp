#include "runtime/tap/Handles.h"

#include "runtime/support/Warnings.h"

#include <cfenv>
#include <cstdlib>
#include <pthread.h>

namespace ds {
namespace {

using State = ds_tap::State;

/// A list with no lock, which a child or an exiting thread might find held.
std::atomic<ds_tap *> newest = nullptr;
thread_local int callsOnThisThread = 0;

void disownInChild() {
  for (ds_tap *handle = newest; handle; handle = handle->older)
    if (handle->state == State::Open)
      handle->state = State::Inherited;
}

/// Not ds_finalize, which a handler that runs after this one may yet call.
void flushAtExit() {
  std::fenv_t hosts{};
  std::feholdexcept(&hosts);
  try {
    for (ds_tap *handle = newest; handle; handle = handle->older)
      if (TapCall call(*handle); !call.refusal())
        if (Status flushed = handle->tap->flush(); !flushed)
          report(flushed.error());
  } catch (const std::exception &failure) {
    std::fprintf(stderr, "ds: error: %s\n", failure.what());
  }
  std::fesetenv(&hosts);
}

} // namespace

ds_tap *makeHandle(std::unique_ptr<Tap> tap) {
  [[maybe_unused]] static int once =
      pthread_atfork(nullptr, nullptr, disownInChild) |
      std::atexit(flushAtExit);
  auto *handle = new ds_tap{.tap = std::move(tap), .older = newest};
  while (!newest.compare_exchange_weak(handle->older, handle)) {
  }
  return handle;
}

void flushBeforeDriverEnds() {
  [[maybe_unused]] static int once = std::atexit(flushAtExit);
}

TapCall::TapCall(ds_tap &handle, Kind kind) {
  // The locks that it would wait for are this thread's own.
  if (callsOnThisThread++ > 0) {
    why = "a signal's handler has interrupted another call on this thread";
    return;
  }
  State found = State::Open;
  if (kind == Kind::Last) {
    if (handle.state.compare_exchange_strong(found, State::Finalized))
      alone = std::unique_lock(handle.calls);
  } else if (found = handle.state; found == State::Open) {
    shared = std::shared_lock(handle.calls);
    found = handle.state;
  }
  if (found == State::Finalized)
    why = "the tap has been finalized";
  else if (found == State::Inherited)
    why = "the tap belongs to the process that this one was forked from";
}

TapCall::~TapCall() {
  shared = {};
  alone = {};
  --callsOnThisThread;
}

} // namespace ds
