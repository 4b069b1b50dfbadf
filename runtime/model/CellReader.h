// Reads a field's elements in order, whatever patches, ghosts and cuts lie
// between them.
#pragma once

#include "runtime/model/Grid.h"

#include <memory>

namespace ds {

/// Fetches elements that are not all in memory at once.
class Pager {
public:
  virtual ~Pager() = default;
  /// Whole elements from `element` of a patch's memory on: at least one. They
  /// are valid until the next call.
  virtual ByteSpan at(size_t patch, uint64_t element) = 0;
};

/// Where one field of a block is. Records are an array, in one patch.
struct FieldInput {
  std::shared_ptr<const Domain> domain;
  std::vector<const std::byte *> patches; ///< Each at its first ghost.
  std::shared_ptr<Pager> pager;           ///< Instead of `patches`.
};

/// Which of a field's elements to read.
struct View {
  Cut cut;
  /// Added to each cell's coordinates. Past a patch's ghosts, the nearest cell
  /// in memory is read.
  Shape shift;
  bool withGhosts = false;
};

class CellReader {
public:
  /// `input` must outlive the reader.
  CellReader(const FieldInput &input, uint64_t elementBytes,
             uint64_t strideBytes, View view = {});

  uint64_t left() const { return remaining; }
  /// The next `count` elements, packed: where they are if they lie so, and
  /// otherwise copied to `buffer`.
  const std::byte *next(uint64_t count, std::byte *buffer);
  /// The same for up to `most`: fewer, if that spares a long row its copy.
  ByteSpan nextPiece(uint64_t most, std::byte *buffer);
  void skip(uint64_t count);

private:
  /// One dimension of the walk through a patch, in places along its memory.
  struct Line {
    int64_t first = 0, step = 1, count = 1, limit = 1;
    int64_t pitch = 1; ///< Elements from place to place.
    int64_t done = 0;
  };

  struct Run {
    uint64_t element = 0, step = 0, count = 0;
  };

  void enterPatch();
  Run nextRun(uint64_t most);
  /// Null unless its elements lie packed in memory.
  const std::byte *inPlace(Run run) const;
  void copy(Run run, std::byte *to) const;

  const FieldInput &input;
  uint64_t elementBytes, strideBytes;
  View view;
  uint64_t remaining = 0;
  size_t nextPatch = 0;
  uint64_t leftInPatch = 0;
  uint64_t origin = 0;     ///< The part that dimensions of one cell add.
  std::vector<Line> lines; ///< Fastest first.
};

/// Fails unless every cell that `view` reads is in memory. The message follows
/// the words "the neighbour".
Status checkReach(const Domain &domain, const View &view);

} // namespace ds
