// The atoms of one frame of a LAMMPS dump, as the fields that `ds-lammps` would
// have put.
#pragma once

#include "runtime/model/PeriodicCell.h"
#include "runtime/store/import/DumpText.h"

#include <map>

namespace ds {

/// Which of a frame's columns make which fields.
class DumpColumns {
public:
  /// `sample` is an atom's line, or empty. Columns of words are `skipped`.
  DumpColumns(std::vector<std::string> names,
              std::span<const std::string_view> sample);

  /// Parses the next `count` lines, to give each of fields() by its name.
  Expected<std::map<std::string, Bytes>> read(DumpText &text, uint64_t count,
                                              const PeriodicCell &cell) const;
  /// With `x`, if it follows from other positions.
  std::vector<Field> fields() const;

  const std::vector<std::string> names;
  std::vector<std::string> skipped;

private:
  struct Source {
    Field field;
    std::vector<size_t> columns;
  };

  void take(const std::string &field, ScalarType type,
            const std::vector<std::string> &columns);
  bool has(std::string_view field) const;
  /// The field that `x` is worked out from. Empty if it is not.
  std::string_view sourceOfPositions() const;

  std::map<std::string, size_t> untaken;
  std::vector<Source> sources;
};

/// False unless the whole word is such a number.
bool parseNumber(std::string_view word, double &value);
bool parseNumber(std::string_view word, int64_t &value);

} // namespace ds
