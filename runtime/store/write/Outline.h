// What stagers tell each other in order to write one step. Each speaks for its
// runs of consecutive ranks, so that none of it grows with their number.
#pragma once

#include "runtime/reduce/Tables.h"
#include "runtime/store/Hdf5.h"
#include "runtime/store/RankValues.h"
#include "runtime/store/catalog/Catalog.h"

namespace ds {

/// One rank's cells of a grid, which a lower rank in another run may have too.
struct CopyOutline {
  int32_t rank = 0;
  std::vector<Patch> patches;
  FieldRanges ranges;
  ChecksumChain checksums;
  DS_WIRE(rank, patches, ranges, checksums)
};

struct FieldOutline {
  FieldRanges ranges;
  ChecksumChain checksums;
  uint64_t tableRows = 0, tableChecksum = 0;
  std::vector<CopyOutline> copies; ///< Only if its cells may repeat.
  std::vector<int64_t> table;      ///< Those rows, for a step in memory.
  DS_WIRE(ranges, checksums, tableRows, tableChecksum, copies, table)
};

/// A run of ranks, to the lead.
struct Outline {
  uint32_t stager = 0;
  /// As if its first rank had put it all, with no ghosts, and with neighbouring
  /// patches joined. It has no columns.
  Block block;
  std::vector<FieldOutline> fields; ///< Those of the block's one part.
  /// If the step has no record fields, and if it has.
  note::Published withoutRecords, withRecords;
  std::vector<int32_t> missingRanks; ///< An outline with these has no block.
  /// Its stager sees a file system on which hosts may write one file together.
  bool mayShareFile = false;
  /// As RankAttributes gives them. There are none if its ranks are alike.
  RankValues unlikeAttributes, lackedStatics;
  Tables reduced; ///< In place of fields, if the service ends in a reduction.
  /// For a step in memory, whose tables the lead makes alone: the rows of
  /// /ds/blocks that go with each of those summaries.
  std::vector<hdf5::BlockRow> rowsWithoutRecords, rowsWithRecords;
  DS_WIRE(stager, block, fields, withoutRecords, withRecords, missingRanks,
          mayShareFile, unlikeAttributes, lackedStatics, reduced,
          rowsWithoutRecords, rowsWithRecords)
};

inline void addCounts(note::Published &total, const note::Published &more) {
  using note::Published;
  for (uint64_t Published::*count :
       {&Published::seen, &Published::kept, &Published::inputBytes,
        &Published::blocks, &Published::blocksInTap,
        &Published::blocksSpecialized})
    total.*count += more.*count;
}

struct FieldPlace {
  Shape shape;
  int64_t firstElement = 0; ///< Of records or an array.
  uint64_t datasetOffset = 0;
  uint64_t tableOffset = 0; ///< Of the run's rows; 0 if it need write none.
  uint64_t checksumOffset = 0;
  /// The ranks whose cells are stored, if its cells may repeat.
  std::vector<int32_t> ranks;
  DS_WIRE(shape, firstElement, datasetOffset, tableOffset, checksumOffset,
          ranks)
};

/// The answer to an Outline. Offsets are bytes in the draft.
struct RunPlace {
  uint64_t blockTableOffset = 0;
  int64_t firstKept = 0;
  std::vector<FieldPlace> fields;
  DS_WIRE(blockTableOffset, firstKept, fields)
};

/// Where one stager is to write.
struct WritePlan {
  uint32_t stager = 0;
  /// All goes to a file of its own, and nothing to the draft.
  bool hasOwnFile = false;
  bool countsRecords = false;
  std::vector<RunPlace> runs;
  /// The part that its own links to, if the parts are chained.
  std::string nextPart;
  DS_WIRE(stager, hasOwnFile, countsRecords, runs, nextPart)
};

/// In a stager's own file, a run has a group, in which each field's dataset is
/// the smallest box around its patches.
inline std::string runGroupName(int32_t firstRank) {
  return "from_rank_" + std::to_string(firstRank);
}
/// Also there: a link to the same link of the next part.
inline constexpr const char *chainLinkName = "next";
/// And its TableRows, for the lead to copy into the draft.
inline constexpr const char *tableRowsName = "table_rows";

struct TableRows {
  uint64_t offset = 0;
  Bytes rows;
  DS_WIRE(offset, rows)
};

} // namespace ds
