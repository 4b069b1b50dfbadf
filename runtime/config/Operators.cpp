#include "runtime/config/Operators.h"

#include "runtime/config/Toml.h"
#include "runtime/support/Files.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <dlfcn.h>
#include <link.h>

namespace ds {
namespace {

constexpr std::string_view standardPrefix = "std:";
/// The compiler has a lower limit, and a better message for it.
constexpr uint64_t maxReadBytes = 16 << 20;

Path standardFolder() { return installPrefix() / DS_STDLIB_DIR; }

Expected<Path> locate(const std::string &spelling, const Path &base) {
  if (!spelling.starts_with(standardPrefix))
    return base / spelling;
  std::string name = spelling.substr(standardPrefix.size());
  std::vector<std::string> known = standardOperators();
  if (std::ranges::find(known, name) != known.end())
    return standardFolder() / (name + ".ds");
  if (known.empty())
    return Error{"the standard operators are missing from " +
                 quote(standardFolder().native())};
  std::string hint = didYouMean(name, known);
  return Error{"there is no standard operator " + quote(name) +
               (hint.empty() ? "; there are " + join(known) : hint)};
}

std::string uniqueName(const std::string &stem,
                       const std::vector<OperatorSource> &chain) {
  std::string name = stem;
  for (int repeat = 2;
       std::ranges::find(chain, name, &OperatorSource::name) != chain.end();
       ++repeat)
    name = stem + "_" + std::to_string(repeat);
  return name;
}

} // namespace

Path installPrefix() {
  // In Python this code is a library's, and the program is not ours.
  Dl_info info;
  link_map *own = nullptr;
  dladdr1(standardPrefix.data(), &info, reinterpret_cast<void **>(&own),
          RTLD_DL_LINKMAP);
  std::error_code ignored;
  Path folder = (own && *own->l_name
                     ? own->l_name
                     : std::filesystem::read_symlink("/proc/self/exe", ignored))
                    .parent_path();
  if (folder.native().ends_with(DS_LIBEXEC_DIR))
    folder = folder.parent_path();
  return folder.parent_path();
}

std::vector<std::string> standardOperators() {
  std::vector<std::string> names;
  for (const Path &file : listFolder(standardFolder()))
    if (file.extension() == ".ds")
      names.push_back(file.stem());
  return names;
}

Expected<std::vector<OperatorSource>>
loadOperators(const std::vector<OperatorReference> &references,
              const Path &base) {
  std::vector<OperatorSource> chain;
  for (const auto &[spelling, origin] : references) {
    Expected<Path> path = locate(spelling, base);
    if (!path)
      return errorAt(origin, path.error().message);
    Expected<std::string> text = readFile(*path, maxReadBytes);
    if (!text)
      return errorAt(origin, text.error().message);
    if (Status named = checkName("operator", path->stem().native()); !named)
      return errorAt(origin, named.error().message);
    chain.push_back(
        {.name = uniqueName(path->stem(), chain),
         .file = {spelling.starts_with(standardPrefix) ? spelling
                                                       : path->native(),
                  std::move(*text)},
         .directory = absolutePath(*path).parent_path()});
  }
  return chain;
}

Expected<ParamAssignment> parseParamAssignment(const std::string &text) {
  size_t equals = text.find('=');
  std::string name = text.substr(0, equals);
  std::erase(name, ' ');
  if (equals == std::string::npos || name.empty())
    return Error{quote(text) + " must have the form name=value"};
  TomlReader in({"", "value" + text.substr(equals)});
  ParamAssignment assignment;
  if (const toml::node *value = in.root().get("value"))
    assignment = in.param(*value, name);
  if (in.failure())
    return Error{"in " + quote(text) + ": " + in.failure()->message};
  if (in.root().size() != 1)
    return Error{quote(text) + " must give one value"};
  return assignment;
}

} // namespace ds
