// Sound values with every member in use, for seeds.
#pragma once

#include "runtime/journal/Notes.h"
#include "runtime/model/Block.h"

namespace ds::fuzz {

/// "box": two operators on the stream "atoms".
Service sampleService();
/// One of two ranks' blocks: a raw part with records, a grid and an array, and
/// the service's output. It has no columns.
Block sampleBlock(int32_t rank, uint64_t ordinal);
note::Change sampleChange();

/// Gives each column of a valid block an allocation of its own, so that ASan
/// sees its ends. False if that would take too much memory.
bool fillColumns(Block &block);

} // namespace ds::fuzz
