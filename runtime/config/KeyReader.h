// Reads a service's key whose value may be a table. Private to this folder.
#pragma once

#include "runtime/config/Toml.h"

namespace ds {

/// One number, or a string of ranges.
NumberRanges readRanges(TomlReader &in, const toml::node &node,
                        std::string_view key);

class KeyReader {
public:
  KeyReader(TomlReader &in, const toml::node &node, std::string key)
      : in(in), node(node), key(std::move(key)) {}

  TomlTable open(const std::vector<std::string> &known);
  /// An entry of the table that has been opened.
  const toml::node &need(std::string_view name);
  std::vector<std::string> someNames(const toml::node &value,
                                     std::string_view name);
  std::vector<double> numbers(const toml::node &value, const std::string &name);
  Mesh mesh(TomlTable &table, double mostCells, bool &isPeriodic);

protected:
  TomlReader &in;
  const toml::node &node;
  const std::string key;
  const toml::table *entries = nullptr;
};

} // namespace ds
