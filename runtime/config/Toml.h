// Reads TOML values with errors that show the line. Private to this folder.
#pragma once

#include "runtime/format/Program.h"

#include <chrono>

#define TOML_EXCEPTIONS 0
#define TOML_HEADER_ONLY 0
#define TOML_ENABLE_FORMATTERS 0
#include <toml++/toml.h>

namespace ds {

/// Remembers the first error and returns defaults after it, so that callers
/// read straight through and check once.
class TomlReader {
public:
  /// With an empty path, errors carry no location.
  explicit TomlReader(const SourceFile &source);

  const toml::table &root() const { return document; }
  const std::optional<Error> &failure() const { return firstError; }

  std::string origin(const toml::source_region &where) const;
  void fail(const toml::source_region &where, const std::string &message);

  /// The node as a table, in which only the `known` keys are allowed.
  const toml::table &table(const toml::node &node, const std::string &name,
                           const std::vector<std::string> &known);
  std::string text(const toml::node &node, std::string_view key);
  /// An array of strings; a lone string is an array of one.
  std::vector<const toml::node *> textList(const toml::node &node,
                                           std::string_view key);
  bool flag(const toml::node &node, std::string_view key);
  uint32_t count(const toml::node &node, std::string_view key, uint32_t least,
                 uint32_t most);
  static std::optional<uint64_t> parseSize(const toml::node &node);
  uint64_t sizeBytes(const toml::node &node, std::string_view key);
  std::chrono::milliseconds duration(const toml::node &node,
                                     std::string_view key);
  /// The position in `choices` of the node's string.
  size_t choice(const toml::node &node, std::string_view key,
                const std::vector<std::string> &choices);
  ParamAssignment param(const toml::node &node, const std::string &name);
  std::vector<std::string> names(const toml::node &node, std::string_view key);
  /// Visits `lo = ...` and `box.lo = ...`, which TOML reads as a table in a
  /// table. Plain names come first, so that a qualified one overrides them.
  void forEachName(const toml::node &node, std::string_view key,
                   const std::function<void(const std::string &,
                                            const toml::node &)> &visit);

  /// What was parsed from the node's text, or else its error, at the node.
  template <class T>
  T parsed(const toml::node &node, Expected<T> value) {
    if (!value)
      fail(node.source(), value.error().message);
    return value ? std::move(*value) : T();
  }

private:
  struct Unit {
    std::string_view suffix;
    double factor;
  };
  static std::optional<double> quantity(const toml::node &node,
                                        std::span<const Unit> units);
  void flatten(const toml::node &node, size_t depth, ParamAssignment &param);
  std::string_view line(size_t number) const;

  SourceFile file;
  toml::table document;
  std::optional<Error> firstError;
};

} // namespace ds
