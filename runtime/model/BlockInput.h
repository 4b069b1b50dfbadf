// A block's fields where they lie: in an application's arrays, in a part's
// columns, or in a file.
#pragma once

#include "runtime/model/Block.h"
#include "runtime/model/CellReader.h"

namespace ds {

/// Told how far a column has been written, so that it can move that elsewhere.
using Progress = std::function<void(std::byte *column, uint64_t writtenBytes)>;

class BlockInput : public StepSchema {
public:
  BlockInput() = default;
  /// Reads the part's columns in place. The attributes are its block's.
  BlockInput(const Part &part, const Attributes &given);

  void add(Field field, const Domain &set, FieldInput input) {
    StepSchema::add(std::move(field), set);
    inputs.push_back(std::move(input));
  }

  /// Whether any field is.
  bool isOnGpu() const;
  /// What a kernel must know of it.
  Layout layout() const;
  /// A raw part of these fields, with no columns or checksums yet.
  Part describe(bool withGhosts) const;
  /// One that reads them where they lie, for as long as this lives.
  Part borrow(bool withGhosts) const;

  CellReader read(size_t field, const View &view = {}) const {
    return {fields[field], setOf(field), inputs[field], view};
  }
  /// Packs a field into `column`, and returns its checksum.
  uint64_t pack(size_t field, const View &view, std::byte *column,
                const Progress &progress = {}) const;

  std::vector<FieldInput> inputs; ///< One for each field.
  Attributes attributes;
};

} // namespace ds
