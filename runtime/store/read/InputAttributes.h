// Gathers the attributes of a file's groups and datasets.
#pragma once

#include "runtime/store/Hdf5.h"
#include "runtime/store/read/InputFile.h"

#include <map>

namespace ds {

/// Absent unless it is numbers or strings.
std::optional<Attribute> readAttribute(hid_t owner, const std::string &name);
/// Absent unless the attribute is one whole number, of whatever type.
std::optional<int64_t> readNumber(hid_t owner, const char *name);

class InputAttributes {
public:
  explicit InputAttributes(InputFile &input) : input(input) {}

  /// They take the place of any of the same names.
  void addOfStep(hid_t group);
  /// Of the field or group at `path`.
  void add(hid_t owner, const std::string &path);
  /// It takes the place of any of that name.
  void put(Attribute attribute);
  void erase(const std::string &name) { found.erase(name); }
  /// Null if there is none.
  const Attribute *find(const std::string &name) const {
    return found.contains(name) ? &found.at(name) : nullptr;
  }
  /// Gives them to the input, once it has its fields.
  void finish();

private:
  void add(hid_t owner, const std::string &path, const std::string &name);
  void skip(const std::string &name);
  void dropContradictions(const InputField &field);

  InputFile &input;
  std::map<std::string, Attribute> found;
};

} // namespace ds
