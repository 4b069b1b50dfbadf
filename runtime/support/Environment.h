#pragma once

#include <mutex>

namespace ds {

/// Held to change `environ`, or to go through it, once there are other threads.
inline std::mutex environmentMutex;

} // namespace ds
