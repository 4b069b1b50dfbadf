// What a stage can do to a step. A run's journal holds these.
#pragma once

#include "runtime/model/Reduction.h"

namespace ds::action {

/// The operators of the stage's Service.
struct Chain {};

/// The fields of two inputs' files for one step, in one file.
struct Join {
  /// Their records are not the same ones, so the second's become arrays.
  bool isApart = false;
  DS_WIRE(isApart)
};

// Below, a key is the name of a field with one component, or such as "v[2]".

struct Sort {
  std::vector<std::string> by; ///< Keys.
  bool descending = false;
  /// Only so many of the first records, of those whose first key is not NaN.
  std::optional<uint64_t> limit;
  DS_WIRE(by, descending, limit)
};

struct Partition {
  std::string key; ///< An integer; if empty, it goes by `regions`.
  Mesh regions;
  bool isPeriodic = false;
  DS_WIRE(key, regions, isPeriodic)

  static bool isPartName(std::string_view name) {
    std::string_view digits = name.substr(name.starts_with('-'));
    return name == "outside" ||
           (!digits.empty() &&
            digits.find_first_not_of("0123456789") == std::string_view::npos);
  }
};

struct Index {
  std::vector<std::string> keys; ///< A field's name stands for all components.
  uint32_t bins = 256;
  DS_WIRE(keys, bins)
};

struct PluginOption {
  std::string name;
  std::optional<std::string> text;
  std::vector<double> numbers;
  DS_WIRE(name, text, numbers)
};

struct Plugin {
  std::string path;
  std::vector<PluginOption> options;
  DS_WIRE(path, options)
};

struct Program {
  std::vector<std::string> words;
  DS_WIRE(words)
};

struct Forward {
  std::string target; ///< An output folder, or a .toml file.
  DS_WIRE(target)
};

/// Only a journal of release 0.1 has a Deposit. Graph::decoded makes it a
/// chain.
using Any = std::variant<Chain, Join, Sort, Partition, Deposit, Index, Plugin,
                         Program, Forward>;

inline bool isCollective(const Any &action) {
  return std::holds_alternative<Sort>(action) ||
         std::holds_alternative<Partition>(action) ||
         std::holds_alternative<Index>(action);
}

} // namespace ds::action
