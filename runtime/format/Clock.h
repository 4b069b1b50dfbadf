#pragma once

#include <chrono>

namespace ds {

/// State machines and policies are told the time; they never read it.
using Clock = std::chrono::steady_clock;
using Instant = Clock::time_point;
using Milliseconds = std::chrono::milliseconds;

} // namespace ds
