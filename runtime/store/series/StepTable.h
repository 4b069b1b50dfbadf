// Any service's attributes, params and features, against step and time.
#pragma once

#include "runtime/journal/OutputFolder.h"
#include "runtime/store/series/StepItems.h"

namespace ds {

struct TableColumn {
  /// "cut" or "speeds.mean", unless two operators have that.
  std::string name;
  std::string qualifiedName; ///< "tails.speeds.mean"
  /// Its value has a cell of its shape for each step. A step that lacks it has
  /// NaN, or no text, and so integers may have become doubles.
  Item cells;
};

struct StepTable {
  std::vector<int64_t> steps;
  /// First `step` and `time`. A series' fields are among the rest.
  std::vector<TableColumn> columns;
  std::vector<int64_t> incomplete; ///< Whether they are in `steps` or not.
};

struct TableOptions {
  bool takesIncomplete = false;
  /// Which items to take, if not all.
  std::function<bool(const Item &)> isWanted;
};

Expected<StepTable> readStepTable(const OutputFolder &output,
                                  const std::string &service,
                                  const TableOptions &options = {});

/// "tails.speeds.mean", of a feature's statistic; "tails.cut", of a param.
std::string qualifiedNameOf(const Item &item);

} // namespace ds
