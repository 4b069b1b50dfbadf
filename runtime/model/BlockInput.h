// A block's fields where they lie: in an application's arrays, in a part's
// columns, or in a file.
#pragma once

#include "runtime/model/Block.h"
#include "runtime/model/CellReader.h"

namespace ds {

/// Told how far a column has been written, so that it can move that elsewhere.
using Progress = std::function<void(std::byte *column, uint64_t writtenBytes)>;

class BlockInput {
public:
  BlockInput() = default;
  /// Reads the part's columns in place.
  explicit BlockInput(const Part &part);

  void reserve(size_t fields) {
    fieldLayout.reserve(fields);
    inputs.reserve(fields);
  }
  /// All record fields of a block have one count.
  void addRecords(Field field, uint64_t strideBytes, const std::byte *records,
                  uint64_t recordCount, std::shared_ptr<Pager> pager = {});
  /// A grid or an array. Grids that line up share a space.
  void add(Field field, FieldInput input);

  const Layout &layout() const { return fieldLayout; }
  const std::vector<FieldInput> &fields() const { return inputs; }
  uint64_t records() const { return count; }
  /// Without ghosts.
  uint64_t sizeBytes() const;

  /// A raw part of these fields, with no columns or checksums yet.
  Part describe(bool withGhosts) const;
  /// One that reads them where they lie, for as long as this lives.
  Part borrow(bool withGhosts) const;

  Status forEachPiece(size_t field, const View &view,
                      const PieceVisitor &visit) const;
  /// Packs a field into `column`, and returns its checksum.
  uint64_t pack(size_t field, const View &view, std::byte *column,
                const Progress &progress = {}) const;

private:
  CellReader read(size_t field, const View &view) const;

  Layout fieldLayout;
  std::vector<FieldInput> inputs;
  uint64_t count = 0;
  std::shared_ptr<const Domain> recordDomain;
  std::vector<std::shared_ptr<const Domain>> spaces; ///< From number 1.
};

} // namespace ds
