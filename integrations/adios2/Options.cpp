#include "Options.h"

#include "Refusal.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <fnmatch.h>
#include <iterator>
#include <map>
#include <sstream>

namespace ds::adios {
namespace {

std::string lowered(std::string text) {
  for (char &each : text)
    each = char(std::tolower(static_cast<unsigned char>(each)));
  return text;
}

Patterns split(std::string list) {
  std::ranges::replace(list, ',', ' ');
  std::istringstream words(list);
  return {std::istream_iterator<std::string>(words), {}};
}

/// A whole number, and one of `units`.
int64_t parseAmount(const std::string &key, const std::string &value,
                    const std::map<std::string, int64_t> &units,
                    const std::string &wanted) {
  int64_t number = -1;
  const char *end = value.data() + value.size();
  const char *rest = std::from_chars(value.data(), end, number).ptr;
  auto unit = units.find(lowered({rest, end}));
  if (number < 0 || unit == units.end() || number > INT64_MAX / unit->second)
    throw Refusal(key + " is '" + value + "', but must be " + wanted);
  return number * unit->second;
}

bool parseSwitch(const std::string &key, const std::string &value) {
  std::string word = lowered(value);
  if (word == "true" || word == "on")
    return true;
  if (word == "false" || word == "off")
    return false;
  throw Refusal(key + " is '" + value + "', but must be true or false");
}

/// It numbers its IOs, and always sets this parameter.
bool isFromOpenPmdApi(const adios2::IO &io) {
  return fnmatch("IO_[0-9]*", io.Name().c_str(), 0) == 0 &&
         std::ranges::any_of(io.Parameters(), [](const auto &parameter) {
           return lowered(parameter.first) == "collectivemetadata";
         });
}

/// "diags/openpmd_000100.bp5" is "openpmd" and 100.
std::pair<std::string, std::optional<int64_t>>
splitFileName(const std::string &file) {
  constexpr const char *digits = "0123456789", *gaps = "_-.";
  std::string name = std::filesystem::path(file).stem();
  std::optional<int64_t> number;
  if (size_t last = name.find_last_of(digits); last != std::string::npos) {
    size_t first = name.find_last_not_of(digits, last) + 1;
    std::from_chars(&name[first], &name[last] + 1, number.emplace());
    name.erase(first, last + 1 - first);
  }
  name.erase(name.find_last_not_of(gaps) + 1);
  name.erase(0, name.find_first_not_of(gaps));
  return {name.empty() ? "openpmd" : name, number};
}

} // namespace

bool matches(const Patterns &patterns, const std::string &name) {
  return std::ranges::any_of(patterns, [&](const std::string &pattern) {
    return pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  });
}

std::string storedName(const std::string &name) {
  std::string stored;
  std::istringstream parts(name);
  for (std::string part; std::getline(parts, part, '/');) {
    part.erase(0, part.find_first_not_of('.'));
    if (stored.empty() && (part == "ds" || (part == "VTKHDF" && !parts.eof())))
      part += '_';
    stored += (stored.empty() || part.empty() ? "" : "/") + part;
  }
  return stored == "step" || stored == "complete" ? stored + "_" : stored;
}

std::string flatName(const std::string &name) {
  std::string flat = name;
  std::ranges::replace(flat, '/', '.');
  return storedName(flat);
}

void Options::setFile(const std::string &file) {
  if (!isOpenPmdApi)
    return;
  std::string name;
  std::tie(name, fileNumber) = splitFileName(file);
  if (stream.empty())
    stream = name;
  // A file for each iteration must not make the program wait for each.
  flushOnClose = flushOnClose.value_or(!fileNumber);
}

Options::Options(const adios2::IO &io) : isOpenPmdApi(isFromOpenPmdApi(io)) {
  if (!isOpenPmdApi)
    stream = flatName(io.Name());
  // Other keys are let be: applications set them for the engine they expect.
  for (const auto &[key, value] : io.Parameters()) {
    std::string name = lowered(key);
    if (name == "stream")
      stream = value;
    else if (name == "records")
      records = split(value);
    else if (name == "arrays")
      arrays = split(value);
    else if (name == "skip")
      skip = split(value);
    else if (name == "stepvariable")
      stepVariable = value;
    else if (name == "firststep")
      firstStep = parseAmount(key, value, {{"", 1}}, "0 or more");
    else if (name == "appendaftersteps")
      appendAfterSteps =
          value.starts_with('-')
              ? -parseAmount(key, value.substr(1), {{"", 1}}, "an integer")
              : parseAmount(key, value, {{"", 1}}, "an integer");
    else if (name == "mindeferredsize")
      minDeferredBytes = parseAmount(key, value,
                                     {{"", 1},
                                      {"b", 1},
                                      {"kb", 1 << 10},
                                      {"mb", 1 << 20},
                                      {"gb", 1 << 30}},
                                     "a size such as 0, 64KB or 4MB");
    else if (name == "readinplace")
      readInPlace = parseSwitch(key, value);
    else if (name == "flushonclose")
      flushOnClose = parseSwitch(key, value);
    else if (name == "flatnames")
      flatNames = parseSwitch(key, value);
    else if (name == "collective")
      collective = parseSwitch(key, value);
  }
}

} // namespace ds::adios
