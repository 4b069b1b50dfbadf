#include "runtime/stager/server/ReaderLogs.h"

#include <algorithm>

namespace ds {
namespace {

/// Or a reader that is always behind would keep one log growing.
constexpr uint64_t fullLogBytes = 64 << 20;

std::map<int32_t, Block>
joinByRank(const std::map<OutputId, ServiceStep> &outputs) {
  std::map<int32_t, Block> blocks;
  for (const auto &[id, own] : outputs)
    for (const BlockRef &block : own.blocks) {
      std::vector<Part> &parts =
          blocks.try_emplace(block->rank, *block).first->second.parts;
      const Part &part = block->parts[0];
      if (std::ranges::count(parts, part.service, &Part::service) == 0)
        parts.insert(part.isRaw() ? parts.end() : parts.begin(), part);
    }
  return blocks;
}

} // namespace

Status ReaderLogs::append(const std::map<OutputId, ServiceStep> &outputs) {
  if (files.empty() || files.back().sizeBytes >= fullLogBytes)
    files.emplace_back(newName());
  File &file = files.back();
  bool sync = false;
  for (const auto &[id, own] : outputs) {
    file.outputs.insert(id);
    sync |= own.service->sync;
  }
  for (const auto &[rank, block] : joinByRank(outputs)) {
    Expected<uint64_t> offset = file.writer.append(block, /*sync=*/false);
    if (!offset)
      return offset.error();
    file.sizeBytes = *offset + block.sizeBytes();
  }
  return sync ? file.writer.sync() : Status();
}

void ReaderLogs::forget(const OutputId &id) {
  files.remove_if([&](File &file) {
    file.outputs.erase(id);
    if (file.outputs.empty())
      deleteLog(file.writer.path());
    return file.outputs.empty();
  });
}

} // namespace ds
