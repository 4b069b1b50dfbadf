// Reads a field's elements in order, whatever patches, ghosts and cuts lie
// between them.
#pragma once

#include "runtime/model/Grid.h"
#include "runtime/model/Schema.h"

#include <array>
#include <functional>
#include <memory>

namespace ds {

class Device;

/// Memory that only `device` can read, unless that is null.
struct Residence {
  Device *device = nullptr;
  const std::byte *address = nullptr;
};

/// Fetches elements that are not all in memory at once.
class Pager {
public:
  virtual ~Pager() = default;
  /// Whole elements from `element` of a patch's memory on: at least one. They
  /// are valid until the next call.
  virtual ByteSpan at(size_t patch, uint64_t element) = 0;
  /// Where a patch's memory begins, if that is on a GPU.
  virtual Residence residenceOf(size_t /*patch*/) const { return {}; }
};

/// Where the elements of one field are.
struct FieldInput {
  uint64_t strideBytes = 0;
  std::vector<const std::byte *> patches; ///< Each at its first ghost.
  std::shared_ptr<Pager> pager;           ///< Instead of `patches`.
  /// Gives any box of a grid as one patch, if all ranks' cells are at hand.
  std::function<std::shared_ptr<Pager>(const Patch &box)> fetch;
  std::string gpu; ///< As in StridedField. The pager then copies from there.

  static FieldInput packed(const std::byte *column, const Field &field,
                           const Domain &set);
};

using PieceVisitor = std::function<Status(ByteSpan)>;

/// How a patch lies in memory that has other axes than its own, in elements.
struct Strides {
  int64_t first = 0;
  std::array<int64_t, maxDims> pitches{}; ///< 0 along an axis that it lacks.
};

/// Which of a field's elements to read.
struct View {
  Cut cut;
  /// Added to each cell's coordinates. Past a patch's ghosts, the nearest cell
  /// in memory is read.
  Shape shift;
  bool withGhosts = false;
  std::vector<Strides>
      strides; ///< For each patch. None if they are in C order.
};

class CellReader {
public:
  /// `set` and `input` must outlive the reader.
  CellReader(const Field &field, const Domain &set, const FieldInput &input,
             View view = {});

  uint64_t left() const { return remaining; }
  /// The next `count` elements, packed: where they are if they lie so, and
  /// otherwise copied to `buffer`.
  const std::byte *next(uint64_t count, std::byte *buffer);
  /// The same for up to `most`: fewer, if that spares a long row its copy.
  ByteSpan nextPiece(uint64_t most, std::byte *buffer);
  void skip(uint64_t count);
  /// Gives `visit` the rest, packed, until it fails.
  Status forEachPiece(const PieceVisitor &visit);

  /// One dimension of the walk through a patch, in places along its memory.
  struct Line {
    int64_t first = 0, step = 1, count = 1, limit = 1;
    int64_t pitch = 1; ///< Elements from place to place.
    int64_t done = 0;
  };

  /// How a patch is read, for a GPU to do the same.
  struct Walk {
    Residence patch; ///< It has no address if it is in a file.
    uint64_t strideBytes = 0, elementBytes = 0;
    uint64_t cells = 0, origin = 0;
    std::vector<Line> lines; ///< Fastest first.
  };
  /// Before anything has been read. Patches that give nothing are left out.
  std::vector<Walk> walks() const;

private:
  struct Run {
    uint64_t element = 0, step = 0, count = 0;
  };

  void enterPatch();
  Run nextRun(uint64_t most);
  /// Null unless its elements lie packed in memory.
  const std::byte *inPlace(Run run) const;
  void copy(Run run, std::byte *to) const;

  const Domain &set;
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
