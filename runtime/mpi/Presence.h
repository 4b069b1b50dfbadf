// Whether this build has an MPI of its own. The application's is another
// matter.
#pragma once

#include <string>

namespace ds {

#ifdef DS_WITHOUT_MPI
inline constexpr bool hasMpi = false;
#else
inline constexpr bool hasMpi = true;
#endif

/// Ends the message that refuses something.
inline std::string needsMpi() {
  return "needs MPI, and this Data Services was built without it; use the "
         "conda package, the .deb or a build from source";
}

} // namespace ds
