// Messages to the user from code that carries on.
#pragma once

#include "runtime/support/Result.h"

namespace ds {

/// One write, so that lines from several threads and ranks do not mingle.
/// It has color only on a terminal, and never with $NO_COLOR.
void printDiagnostic(std::string text);

inline void report(const Error &error) { printDiagnostic(error.render("ds")); }
inline void warn(const std::string &message) {
  printDiagnostic("ds: warning: " + message);
}

} // namespace ds
