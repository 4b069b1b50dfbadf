#pragma once

#include <chrono>
#include <cstdint>

namespace ds {

/// State machines and policies are told the time; they never read it.
using Clock = std::chrono::steady_clock;
using Instant = Clock::time_point;
using Milliseconds = std::chrono::milliseconds;

inline double secondsOf(Clock::duration time) {
  return std::chrono::duration<double>(time).count();
}

inline uint64_t nanosecondsSince(Instant start) {
  return std::chrono::nanoseconds(Clock::now() - start).count();
}

/// The time of day, for people.
inline int64_t unixMilliseconds() {
  return std::chrono::duration_cast<Milliseconds>(
             std::chrono::system_clock::now().time_since_epoch())
      .count();
}

} // namespace ds
