#pragma once

namespace ds {

inline constexpr int exitFailure = 1, exitUsage = 2;

} // namespace ds
