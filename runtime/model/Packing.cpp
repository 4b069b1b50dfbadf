// A processor fetches ahead along each stream of reads that it notices, so one
// core reads several arrays by turns faster than it reads one after another.
#include "runtime/model/Packing.h"

#include "runtime/model/Marshal.h"
#include "runtime/support/Cores.h"
#include "runtime/support/Lists.h"

#include <algorithm>

namespace ds {
namespace {

constexpr size_t mostStreams = 4;
constexpr uint64_t turnBytes = 1 << 10, leastBytes = 256 << 10;

struct Stream {
  ByteSpan left;
  ColumnWriter writer;
  uint64_t *checksum = nullptr;
};

/// Empty unless the field already lies as its column will.
ByteSpan asColumn(const BlockInput &block, const FieldToPack &wanted) {
  const FieldInput &input = block.inputs[wanted.field];
  const Domain &set = block.setOf(wanted.field);
  if (input.pager || set.patches.size() != 1 || !wanted.view.cut.empty() ||
      (set.hasGhosts() && !wanted.view.withGhosts) ||
      input.strideBytes != block.fields[wanted.field].recordBytes())
    return {};
  return {input.patches[0], set.cellsInMemory() * input.strideBytes};
}

/// Until one has ended, which is then taken out.
void copyByTurns(std::vector<Stream> &streams) {
  auto hasEnded = [](const Stream &each) { return each.left.empty(); };
  while (std::ranges::none_of(streams, hasEnded))
    for (auto &[left, writer, checksum] : streams) {
      ByteSpan piece = left.first(std::min(turnBytes, left.size()));
      writer.append(piece, piece.data() + 2 * turnBytes);
      left = left.subspan(piece.size());
    }
  for (Stream &stream : streams)
    if (hasEnded(stream))
      *stream.checksum = stream.writer.finish();
  std::erase_if(streams, hasEnded);
}

/// Packs the `chosen` fields.
void packSome(const BlockInput &block, std::span<const FieldToPack> fields,
              std::span<const size_t> chosen, const Progress &progress,
              std::span<uint64_t> checksums) {
  std::vector<Stream> streams;
  for (size_t i : chosen) {
    const auto &[field, view, column] = fields[i];
    ByteSpan bytes = progress ? ByteSpan() : asColumn(block, fields[i]);
    if (bytes.size() < leastBytes)
      checksums[i] = block.pack(field, view, column, progress);
    else
      streams.push_back({bytes, ColumnWriter(column), &checksums[i]});
    if (streams.size() == mostStreams)
      copyByTurns(streams);
  }
  while (!streams.empty())
    copyByTurns(streams);
}

} // namespace

std::vector<uint64_t> packFields(const BlockInput &block,
                                 std::span<const FieldToPack> fields,
                                 unsigned threads, const Progress &progress) {
  auto sizeOfField = [&](size_t i) {
    return block.setOf(fields[i].field).ownedCells() *
           block.fields[fields[i].field].recordBytes();
  };
  std::vector<size_t> order = countTo(fields.size());
  uint64_t totalBytes = 0;
  for (size_t i = 0; threads > 1 && i < fields.size(); ++i) {
    totalBytes += sizeOfField(i);
    if (progress || block.inputs[fields[i].field].pager)
      threads = 1;
  }
  threads = threadsFor(totalBytes, threads);
  std::vector<uint64_t> checksums(fields.size());
  if (threads == 1) {
    packSome(block, fields, order, progress, checksums);
    return checksums;
  }

  // A checksum runs through its column in order, so each field has one thread.
  std::ranges::sort(order, std::greater(), sizeOfField);
  std::vector<std::vector<size_t>> lots(
      std::min<size_t>(threads, order.size()));
  std::vector<uint64_t> lotBytes(lots.size());
  for (size_t i : order) {
    auto lightest = std::ranges::min_element(lotBytes);
    *lightest += sizeOfField(i);
    lots[lightest - lotBytes.begin()].push_back(i);
  }
  shareOut(threads, lots.size(), [&](size_t lot) {
    packSome(block, fields, lots[lot], progress, checksums);
  });
  return checksums;
}

} // namespace ds
