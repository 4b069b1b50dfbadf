#include "runtime/pipeline/collective/Shares.h"

#include "runtime/model/Marshal.h"
#include "runtime/support/Lists.h"

#include <algorithm>

namespace ds {

SpillBuffer makeBuffer(const Task &task, uint64_t sizeBytes) {
  return {sizeBytes, task.memoryBytes / 3, task.output.state()};
}

Pieces::Pieces(Sealed sealed, std::span<const uint64_t> ends,
               uint64_t unitBytes)
    : storage(std::move(sealed)) {
  for (uint64_t start = 0; uint64_t end : ends) {
    each.push_back(
        storage.bytes.subspan(start * unitBytes, (end - start) * unitBytes));
    start = end;
  }
}

Expected<Pieces> deliver(const Task &task, Pieces outgoing) {
  const Communicator &comm = task.comm;
  std::vector<uint64_t> sizes = transformed(outgoing.each, std::ranges::size);
  std::vector<uint64_t> starts = {0};
  uint64_t longest = 0;
  for (const std::vector<uint64_t> &theirs : comm.share(sizes)) {
    starts.push_back(starts.back() + theirs[comm.ownRank()]);
    longest = std::max(longest, std::ranges::max(theirs));
  }

  // Pieces that stay in the cache between their copies.
  uint64_t pieceBytes =
      std::clamp<uint64_t>(task.memoryBytes / 6 / comm.size(), 4096, 1 << 20);
  SpillBuffer buffer = makeBuffer(task, starts.back());
  PageSweeper sweeper(outgoing.storage.sweepable());
  for (uint64_t sent = 0; sent < longest; sent += pieceBytes) {
    std::vector<Bytes> pieces;
    for (ByteSpan &rest : outgoing.each) {
      uint64_t length = std::min(pieceBytes, rest.size());
      pieces.push_back(copyBytes(rest.data(), length));
      rest = rest.subspan(length);
      sweeper.noteRead(length);
    }
    pieces = comm.exchange(std::move(pieces));
    for (size_t member = 0; member < comm.size(); ++member)
      buffer.write(starts[member] + sent, pieces[member]);
  }

  Expected<Sealed> sealed = agreed(comm, buffer.seal());
  if (!sealed)
    return sealed.error();
  return Pieces(*sealed, std::span(starts).subspan(1));
}

BlockFiller::BlockFiller(const Task &task, std::vector<Block> blocks)
    : described(std::move(blocks)), buffer(makeBuffer(task, layOut())) {}

uint64_t BlockFiller::layOut() {
  uint64_t sizeBytes = 0;
  for (const Block &block : described) {
    const Part &part = block.parts[0];
    ends.emplace_back();
    for (size_t i = 0; i < part.fields.size(); ++i) {
      ends.back().push_back(sizeBytes);
      sizeBytes += alignUp(part.columnBytes(i), columnAlignment);
    }
  }
  return sizeBytes;
}

Status BlockFiller::copy(size_t block, RecordReader &reader, Stretch records) {
  for (size_t i = 0; i < reader.fields().size(); ++i) {
    size_t column = *described[block].parts[0].find(reader.fields()[i].name);
    for (Stretch rest = records; rest.size() > 0;)
      append(block, column, reader.read(i, rest.take(reader.tileLength())));
  }
  return reader.outcome();
}

Expected<std::vector<Block>> BlockFiller::finish() {
  Expected<Sealed> sealed = buffer.seal();
  if (!sealed)
    return sealed.error();
  for (size_t block = 0; block < described.size(); ++block) {
    Part &part = described[block].parts[0];
    part.memory = sealed->memory;
    part.isMapped = sealed->isMapped;
    for (size_t i = 0; i < part.fields.size(); ++i)
      part.columns.push_back(
          sealed->bytes.data() +
          (part.columnBytes(i) ? ends[block][i] - part.columnBytes(i) : 0));
    part.lacksChecksums = true;
    part.characterize(described[block].attributes);
  }
  return std::move(described);
}

void addRecords(Part &part, const RecordReader &reader, uint64_t count) {
  for (const Field &field : reader.fields())
    part.add(field, Domain::ofLength(count, reader.group()));
}

Block makeBlock(const InputFile &input, const Attributes &attributes,
                uint64_t rank, Part part) {
  return {.step = input.step.value_or(0),
          .rank = int32_t(rank),
          .seen = part.records(),
          .inputBytes = part.sizeBytes(),
          .attributes = attributes,
          .parts = {std::move(part)}};
}

TaskResult publishOnly(const Task &task, Expected<std::vector<Block>> blocks) {
  blocks = agreed(task.comm, std::move(blocks));
  Expected<StoredStep> stored =
      blocks ? publishTogether(task, std::move(*blocks)) : blocks.error();
  if (!stored)
    return stored.error();
  return std::vector<StoredStep>(task.comm.isLead(), *stored);
}

} // namespace ds
