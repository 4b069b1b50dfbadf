// The names of fields and attributes, which are paths in a step file.
#pragma once

#include "runtime/support/Result.h"

#include <string_view>

namespace ds {

/// "electrons", of "electrons/momentum/x". Empty if there is no slash.
inline std::string_view groupOf(std::string_view path) {
  size_t slash = path.find('/');
  return path.substr(0, slash == std::string_view::npos ? 0 : slash);
}

/// "electrons/momentum", of the same.
inline std::string_view parentOf(std::string_view path) {
  size_t slash = path.rfind('/');
  return path.substr(0, slash == std::string_view::npos ? 0 : slash);
}

/// "x", of the same.
inline std::string_view leafOf(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

inline std::string childOf(std::string_view parent, std::string_view name) {
  return std::string(parent).append(parent.empty() ? "" : "/").append(name);
}

/// Whether `path` is `top`, or lies below it. All lie below the empty path.
inline bool isWithin(std::string_view path, std::string_view top) {
  return top.empty() || (path.starts_with(top) && (path.size() == top.size() ||
                                                   path[top.size()] == '/'));
}

Status checkFieldName(std::string_view name);
Status checkAttributeName(std::string_view name);

} // namespace ds
