// Sorts a step's records over a communicator. Each member sorts its share into
// runs; the communicator finds where in them each member's blocks begin; and
// each merges what it is sent. The cuts are exact, so no keys can upset the
// balance.
#pragma once

#include "runtime/pipeline/collective/RowCodec.h"
#include "runtime/pipeline/collective/Shares.h"

namespace ds {

using SortedRuns = Pieces;

struct SortOptions {
  /// Rows that cannot be among so many first, or whose first key is NaN, may be
  /// left out. The second kind always are.
  std::optional<uint64_t> limit;
  /// Fills in the labels of some records' rows.
  std::function<void(Stretch, std::byte *rows)> label;
};

/// Sorts this member's share of the records. Every member gets the same
/// failure.
Expected<SortedRuns> sortShare(const Task &task, RecordReader &reader,
                               const RowCodec &codec,
                               const SortOptions &options);

/// Consecutive rows of the whole order, which make one file.
struct Segment {
  uint64_t length = 0;
  /// The first and last members that have blocks of it.
  size_t firstOwner = 0, lastOwner = 0;
  std::vector<Block> ownBlocks;
};

/// Cuts the communicator's first rows into segments of these lengths, and those
/// into blocks. The records of `passengers` are spread over each segment's
/// blocks as they are. Every member gets the same failure.
Expected<std::vector<Segment>> shuffle(const Task &task,
                                       const RecordReader &reader,
                                       const RowCodec &codec, SortedRuns own,
                                       std::span<const uint64_t> lengths,
                                       std::span<RecordReader> passengers = {});

} // namespace ds
