// One rank's part of one step, and what has been done to it.
#pragma once

#include "runtime/model/CellReader.h"
#include "runtime/model/Features.h"
#include "runtime/model/FieldChanges.h"
#include "runtime/model/Partial.h"
#include "runtime/model/Ranges.h"
#include "runtime/model/Service.h"
#include "runtime/model/StepSchema.h"

namespace ds {

/// Where, and with what kind of kernel, a part was made.
enum class Maker : uint8_t { Tap, TapSpecialized, Elsewhere, Last = Elsewhere };

/// A grid as it was put, of which a service has kept only some cells.
struct GridRead {
  std::string name;
  Domain domain;
  DS_WIRE(name, domain)
};

/// A column for each field: a service's output, or the input as it was put.
struct Part : StepSchema {
  ServiceKey service; ///< The name is empty for the raw input.
  std::vector<uint64_t> checksums;
  ParamSet params;
  FeatureSet features;
  Maker maker = Maker::Tap;
  /// The cells that the service was given, if its counts are in cells.
  uint64_t cellsSeen = 0;
  /// Of each field, ghosts aside. Only a part in a log has them.
  std::vector<FieldRanges> ranges;
  /// The application filled it in place, and nothing has read it yet. Its next
  /// holder sets `checksums`; none in a log lacks them.
  bool lacksChecksums = false;
  std::optional<Pattern> pattern; ///< If the kernel could tell.
  /// So that the ranks' patches can still be checked against each other.
  std::vector<GridRead> gridsRead;
  /// If not 0, only so many of the service's operators have been run.
  uint32_t headOperators = 0;
  Shared<FieldChanges> changes;
  /// Those of the block's groups that the service neither read nor stored.
  uint64_t recordsLeftOut = 0;
  /// It is empty since the rank lacks the service's group. If all ranks do,
  /// that is a mistake, and this is the message.
  std::string lacksGroup;
  Shared<Partial> partial; ///< Empty unless its service ends in a reduction.
  /// Its rank holds this step's sums back, for a later block of its window.
  bool isHeld = false;
  std::vector<int64_t> heldSteps; ///< Those whose sums it has with its own.
  Sieve sieve;                    ///< The one that would have been fastest.
  DS_WIRE(service, fields, ungrouped, checksums, params, features, maker, sets,
          setNumbers, cellsSeen, ranges, lacksChecksums, pattern, gridsRead,
          headOperators, changes, recordsLeftOut, lacksGroup, partial, isHeld,
          heldSteps, sieve)

  /// Where the records are, if this process has them.
  std::vector<const std::byte *> columns;
  /// Reads them instead, while they are still in the application's arrays.
  std::function<Status(size_t field, bool ownedOnly, const PieceVisitor &)>
      scattered;
  /// Keeps `columns` alive.
  std::shared_ptr<const void> memory;
  /// The columns map a file, so the pages that have been read can be let go.
  bool isMapped = false;

  bool isRaw() const { return service.name.empty(); }
  /// Calls `visit` with the packed bytes of a column, in order, until it fails.
  /// Each piece is whole elements. With `ownedOnly`, ghosts are left out.
  Status forEachPiece(size_t i, const PieceVisitor &visit,
                      bool ownedOnly = false) const;
  void computeChecksums();
  /// Sets `ranges`, and `checksums` if it lacks them. The attributes are its
  /// block's.
  void characterize(const Attributes &attributes = {});
};

/// What a block cost its rank, in nanoseconds.
struct TapTimes {
  uint64_t blocked = 0;         ///< From ds_begin to the offer, of which
  uint64_t kernel = 0, raw = 0; ///< these went on operators, and on copying.
  uint64_t between = 0; ///< From the stream's last ds_end; 0 if it had none.
  DS_WIRE(blocked, kernel, raw, between)
};

/// Whoever holds a block applies the services that it has no part for, to its
/// raw part. The raw part is left out once no service needs it.
struct Block {
  std::string stream;
  int64_t step = 0;
  uint64_t ordinal = 0;
  int32_t rank = 0;
  int32_t ranks = 1;
  /// Random, for each ds_init: tells a copy of a block from a rerun's.
  uint64_t writer = 0;
  uint64_t seen = 0;
  uint64_t inputBytes = 0;
  Attributes attributes; ///< As they were put, whatever its parts have changed.
  std::vector<Part> parts;
  TapTimes times;
  DS_WIRE(stream, step, ordinal, rank, ranks, writer, seen, inputBytes,
          attributes, parts, times)

  const Part *raw() const;
  /// Null if the service has not been applied.
  const Part *outputOf(const Service &service) const;
  /// Null unless a tap has run the first operators of the service.
  const Part *headOf(const Service &service) const;
  uint64_t sizeBytes() const;
  /// "rank 1's block of 'atoms', step 50"
  std::string describe() const;

  /// Checks the description alone; call it on any block that was decoded.
  Status validate() const;
  /// Checks the records against their checksums.
  Status verify() const;
};

using BlockRef = std::shared_ptr<const Block>;

inline constexpr int32_t maxRanks = 1 << 24;

/// The room that columns take one after another, each on a cache line.
uint64_t paddedBytes(const Part &part);
/// Lays out the part's columns so in `memory`, and returns them, to be filled.
std::vector<std::byte *> placeColumns(Part &part,
                                      const std::shared_ptr<std::byte> &memory);
/// Gives `part` fresh memory for its columns, and returns them, to be filled.
Expected<std::vector<std::byte *>> allocateColumns(Part &part);

} // namespace ds
