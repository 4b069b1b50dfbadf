// The partial result of some ranks, in the form in which it is merged.
#pragma once

#include "runtime/model/Block.h"
#include "runtime/reduce/RowTable.h"

namespace ds {

/// The schema of a part that holds `rows` of the bins or of a probed grid, or
/// else the boxes of another grid. Call these in the order of its Partial.
void addKeyedColumns(StepSchema &part, size_t rowWords, uint64_t rows);
void addBoxColumn(StepSchema &part, size_t rowWords, const Domain &boxes);

/// How many ranks' outputs of one step some tables have.
struct Sample {
  int64_t step = 0;
  uint64_t ranks = 0;
  DS_WIRE(step, ranks)
};

struct Tables {
  int32_t firstRank = 0;
  Partial partial;
  std::vector<RowTable> tables; ///< The bins', or one for each grid.
  std::vector<Sample> samples;  ///< By step.
  DS_WIRE(firstRank, partial, tables, samples)

  /// Fails if the part is not one that the reduction could have made.
  static Expected<Tables> read(const Reduction &reduction, const Part &part,
                               int32_t rank, int64_t step);
  uint64_t sizeBytes() const;
  /// Fails if the two reduced unlike fields. With `isLater`, they are of
  /// different steps, at which the bins may lie differently.
  Status merge(const Reduction &reduction, Tables more, bool isLater = false);
};

/// Merges those of some ranks by one fixed tree, so that the bits are the same
/// however the ranks are shared out. `open` gives the i-th of `firstRanks`,
/// which rise. Each is for one rank, or for a whole branch of the tree. With
/// `areLater`, they are numbers for the pieces of a window.
Expected<Tables> mergeRanks(const Reduction &reduction,
                            std::span<const int32_t> firstRanks,
                            const std::function<Expected<Tables>(size_t)> &open,
                            bool areLater = false);

} // namespace ds
