// What other formats are made from: a step's fields, and what their attributes
// say that they mean.
#pragma once

#include "runtime/store/export/Columns.h"

namespace ds {

struct StepContents {
  FieldSource source;
  int64_t step = 0;
  std::vector<const StoredField *> fields;
  Attributes attributes;
  /// The fields that have the records' x, y and z; guessed if empty.
  std::vector<std::string> positionFields;
  bool complete = true;

  /// Null if there is none.
  const StoredField *find(std::string_view name) const;
  /// An attribute's value, if it is one number.
  std::optional<double> number(std::string_view name) const;

  /// A stored column with its missing values as NaN, and unpacked; but still in
  /// the units that its `unitSI` converts from.
  Column unpacked(Column stored) const;
  /// The same, in SI units. `path` names its field, or its constant.
  Column inSiUnits(Column stored, std::string_view path) const;
  /// What an operator reads: for a position, that has its offset in it.
  Column meaning(Column stored, std::string_view path) const;
  /// The field or constant of that name, if it has one component.
  std::optional<Column> column(std::string_view path) const;
};

} // namespace ds
