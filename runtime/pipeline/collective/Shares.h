// A member's share of a task: its room, the blocks that it fills, and what it
// sends to the rest.
#pragma once

#include "runtime/pipeline/collective/RecordGroups.h"
#include "runtime/pipeline/collective/Task.h"
#include "runtime/support/SpillBuffer.h"

namespace ds {

/// Records or cells. Blocks of a fixed size make files alike for any
/// communicator.
inline constexpr uint64_t blockLength = 262'144;

inline Stretch shareOf(const Communicator &comm, Stretch whole) {
  return whole.part(comm.ownRank(), comm.size());
}

/// One of the three that a member may have in memory at once.
SpillBuffer makeBuffer(const Task &task, uint64_t sizeBytes);

/// A buffer, cut into pieces.
struct Pieces {
  Sealed storage;
  std::vector<ByteSpan> each;

  Pieces() = default;
  /// Each piece begins where the last ends. `ends` count units of that size.
  Pieces(Sealed sealed, std::span<const uint64_t> ends, uint64_t unitBytes = 1);
};

/// As Communicator::exchange(), for more than memory holds.
Expected<Pieces> deliver(const Task &task, Pieces outgoing);

/// Gives blocks their columns, in one buffer.
class BlockFiller {
public:
  /// Each block has one part, which is described but has no columns yet.
  BlockFiller(const Task &task, std::vector<Block> blocks);

  const std::vector<Block> &blocks() const { return described; }
  /// Adds to the end of a column.
  void append(size_t block, size_t column, ByteSpan bytes) {
    buffer.write(ends[block][column], bytes);
    ends[block][column] += bytes.size();
  }
  /// Fills the columns that addRecords() has described.
  Status copy(size_t block, RecordReader &reader, Stretch records);
  /// Once every column is full.
  Expected<std::vector<Block>> finish();

private:
  uint64_t layOut();

  std::vector<Block> described;
  std::vector<std::vector<uint64_t>> ends;
  SpillBuffer buffer;
};

/// Describes so many records of the reader's group.
void addRecords(Part &part, const RecordReader &reader, uint64_t count);

/// A block of the input's step.
Block makeBlock(const InputFile &input, const Attributes &attributes,
                uint64_t rank, Part part);

/// Publishes the task's only file, unless any member failed.
TaskResult publishOnly(const Task &task, Expected<std::vector<Block>> blocks);

} // namespace ds
