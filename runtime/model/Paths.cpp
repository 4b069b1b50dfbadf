#include "runtime/model/Paths.h"

#include "runtime/support/Text.h"

namespace ds {
namespace {

/// An attribute's name has room for its field's and its own.
constexpr size_t maxFieldPathBytes = 200, maxAttributePathBytes = 401;

Status checkPath(std::string_view kind, std::string_view path,
                 size_t maxBytes) {
  if (path.find('/') == std::string_view::npos)
    return checkName(kind, path);
  auto refuse = [&](const std::string &why) {
    return Error{"the " + std::string(kind) + " name " +
                 quote(path.substr(0, maxBytes)) + " " + why};
  };
  if (path.size() > maxBytes)
    return refuse("is longer than " + plural(maxBytes, "byte"));
  if (path.starts_with('/') || path.ends_with('/') ||
      path.find("//") != std::string_view::npos)
    return refuse("needs a name on each side of every '/'");
  if (groupOf(path) == "ds" || groupOf(path) == "VTKHDF")
    return refuse("is in a group that step files reserve");
  for (std::string_view rest = path; !rest.empty(); rest = parentOf(rest))
    if (Status named = checkName("part", leafOf(rest)); !named)
      return refuse("is no path: " + named.error().message);
  return {};
}

} // namespace

Status checkFieldName(std::string_view name) {
  // The compiler names a cell's neighbours so.
  if (name.find("/(") != std::string_view::npos)
    return Error{"the field name " + quote(name) + " has '(' after a '/'"};
  return checkPath("field", name, maxFieldPathBytes);
}

Status checkAttributeName(std::string_view name) {
  return checkPath("attribute", name, maxAttributePathBytes);
}

} // namespace ds
