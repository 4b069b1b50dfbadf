// Repeats a call to the file system while that may help.
#pragma once

#include <cerrno>
#include <chrono>
#include <thread>

namespace ds {

/// Repeats `call`, which fails with -1 and errno, while signals interrupt it.
template <class Call>
auto uninterrupted(Call call) {
  for (;;)
    if (auto result = call(); result >= 0 || errno != EINTR)
      return result;
}

/// Also repeats it twice after errors that file servers give in passing. Not
/// for fsync, which succeeds the second time without having written anything.
template <class Call>
auto persist(Call call) {
  constexpr int maxAttempts = 3;
  constexpr std::chrono::milliseconds pause(5);
  for (int attempt = 1;; ++attempt) {
    auto result = uninterrupted(call);
    if (result >= 0 || attempt == maxAttempts ||
        (errno != EIO && errno != ENOSPC && errno != EDQUOT && errno != EAGAIN))
      return result;
    std::this_thread::sleep_for(pause);
  }
}

} // namespace ds
