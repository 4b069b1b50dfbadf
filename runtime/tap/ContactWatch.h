// Looks out for a stager, while the tap has none.
#pragma once

#include "runtime/support/Clock.h"
#include "runtime/support/Files.h"

#include <condition_variable>
#include <functional>
#include <thread>

namespace ds {

class ContactWatch {
public:
  /// Tells one contact file from the next. It is zero if there is none.
  using Stamp = std::pair<uint64_t, int64_t>;
  static Stamp stampOf(const Path &contact);

  enum class Verdict : uint8_t {
    Attached,
    TryAgain, ///< The stager may be stopped, or cut off.
    TryNext,  ///< Only another contact file is worth trying.
    GiveUp
  };
  /// It is told whether it has tried this contact file before.
  using Attach = std::function<Verdict(bool isRetry)>;

  ContactWatch(Path contact, int32_t ranks, Attach attach)
      : contact(std::move(contact)), ranks(ranks), attach(std::move(attach)) {}
  ~ContactWatch() { stop(); }

  /// Calls `attach`, on a thread of its own, until the tap has a stager. The
  /// contact file `passedOver` is not tried.
  void begin(Stamp passedOver = {});
  /// For good.
  void stop();

private:
  void watch();

  const Path contact;
  const int32_t ranks;
  const Attach attach;

  std::mutex mutex;
  std::condition_variable changed;
  bool isWanted = false, stopping = false;
  Instant began;
  Stamp useless;
  std::thread thread;
};

} // namespace ds
