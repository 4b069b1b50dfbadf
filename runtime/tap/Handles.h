// What an application's pointers point at. These shells are never freed, so a
// call that comes after ds_finalize, or in a child, can be refused.
#pragma once

#include "runtime/tap/Tap.h"

#include <ds/tap.h>

struct ds_stream {
  ds_stream(ds_tap &owner, ds::StreamPosition position)
      : owner(owner), position(std::move(position)) {}

  ds_tap &owner;
  std::mutex mutex; ///< Threads take turns at all but the stream's name.
  ds::StreamPosition position;
  std::optional<ds::OpenStep> step;
};

struct ds_tap {
  enum class State : uint8_t { Open, Finalized, Inherited };

  std::atomic<State> state = State::Open;
  /// Calls share it, and ds_finalize takes it to wait for them.
  std::shared_mutex calls;
  std::unique_ptr<ds::Tap> tap;
  std::mutex streamsMutex;
  std::map<std::string, ds_stream> streams;
  ds_tap *older = nullptr;
};

namespace ds {

/// Gives a started tap its shell. If the process exits without ds_finalize, the
/// tap is flushed.
ds_tap *makeHandle(std::unique_ptr<Tap> tap);

/// For after a step from a GPU, whose driver may have begun after the tap did,
/// and would then end before the tap had fetched its windows.
void flushBeforeDriverEnds();

/// Keeps a tap alive for one call.
class TapCall {
public:
  enum class Kind : bool { Ordinary, Last };

  /// The last call waits for the others, and no more are let in.
  explicit TapCall(ds_tap &handle, Kind kind = Kind::Ordinary);
  TapCall(const TapCall &) = delete;
  TapCall &operator=(const TapCall &) = delete;
  ~TapCall();

  /// Null if the call may go on.
  const char *refusal() const { return why; }

private:
  std::shared_lock<std::shared_mutex> shared;
  std::unique_lock<std::shared_mutex> alone;
  const char *why = nullptr;
};

} // namespace ds
