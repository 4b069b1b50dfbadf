// The values of those enumerators of CUDA's driver API that are used.
#pragma once

#include <cstdint>

namespace ds::cu {

inline constexpr int pointerContext = 1, pointerMemoryType = 2,
                     pointerBufferId = 7, pointerIsManaged = 8,
                     pointerOrdinal = 9, pointerRangeStart = 11,
                     pointerRangeSize = 12;
inline constexpr int notInitialized = 3, notSupported = 801;
inline constexpr unsigned deviceMemory = 2;
inline constexpr int majorCapability = 75, minorCapability = 76;
inline constexpr int errorLog = 5, errorLogBytes = 6;
inline constexpr int localBytes = 3, stackLimit = 0;
inline constexpr uintptr_t threadStream = 2;

} // namespace ds::cu
