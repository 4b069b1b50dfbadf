// One step of one service, on its way to a file; docs/formats.md gives the
// layout.
#pragma once

#include "runtime/journal/Notes.h"
#include "runtime/journal/OutputFolder.h"
#include "runtime/model/Block.h"
#include "runtime/store/write/Assembly.h"

namespace ds {

/// A further dataset in /ds, of one dimension. Characters are one string.
struct AuxiliaryDataset {
  std::string path; ///< Such as "bitmaps/x/edges".
  ScalarType type = ScalarType::U8;
  Bytes values;
  DS_WIRE(path, type, values)
};

class RankAttributes;

struct ServiceStep {
  ServiceRef service;
  int64_t step = 0;
  ParamSet params; ///< Those that this step used.
  /// By rank. Each has the service's output.
  std::vector<BlockRef> blocks;
  std::vector<int32_t> missingRanks;
  /// What `specialize` made of it, if the service has such a body.
  std::optional<ParamSet> nextParams;
  /// Ranks on another stager have record fields.
  bool othersHaveRecords = false;
  /// Those that the service does not take.
  std::vector<int32_t> ranksLeftOut;
  std::string placement = "offline"; ///< Or where the job's plan had it.
  std::vector<AuxiliaryDataset> auxiliaries;
  /// Its one block has the results of the service's reduction.
  bool isReduced = false;
  uint32_t every = 0; ///< As the plan had it; 0 outside a job.

  /// Takes a rank's block, or notes it as missing if that is null or lacks the
  /// service's output for these params. Ranks come in order.
  void add(int32_t rank, const BlockRef &block);
  /// With the grids' ghosts, as internal fields, if the service keeps them.
  Expected<std::vector<AssembledField>>
  assembleFields(const RankAttributes &attributes) const;
  /// Empty unless some ranks have data, and none has the service's group.
  std::string lacksGroup() const;
  /// Whether the counts are of records, and not of the first grid's cells.
  bool countsRecords() const;
  /// But for `storedBytes`, which only the file can tell.
  note::Published summary() const;
};

} // namespace ds
