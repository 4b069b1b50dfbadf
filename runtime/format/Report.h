// Messages to the user from code that carries on.
#pragma once

#include "runtime/format/Result.h"

#include <cstdio>

namespace ds {

/// One write, so that lines from several threads and ranks do not mingle.
inline void printDiagnostic(std::string text) {
  if (text.empty())
    return;
  if (text.back() != '\n')
    text += '\n';
  std::fputs(text.c_str(), stderr);
}

inline void report(const Error &error) { printDiagnostic(error.render("ds")); }
inline void warn(const std::string &message) {
  printDiagnostic("ds: warning: " + message);
}

} // namespace ds
