// Looks out for a stager that starts after the application.
#pragma once

#include "runtime/format/Files.h"

#include <condition_variable>
#include <functional>
#include <thread>

namespace ds {

class ContactWatch {
public:
  /// Tells one contact file from the next. It is zero if there is none.
  using Stamp = std::pair<uint64_t, int64_t>;
  static Stamp stampOf(const Path &contact);

  /// Calls `attach`, on a thread of its own, for each contact file that comes
  /// after `tried`, until it returns true.
  ContactWatch(Path contact, Stamp tried, int32_t ranks,
               std::function<bool()> attach);
  ~ContactWatch();

private:
  std::mutex mutex;
  std::condition_variable changed;
  bool stopping = false;
  std::thread thread;
};

} // namespace ds
