// Packs several of a block's fields at once.
#pragma once

#include "runtime/model/BlockInput.h"

namespace ds {

struct FieldToPack {
  size_t field = 0;
  View view;
  std::byte *column = nullptr;
};

/// As BlockInput::pack for each. Returns their checksums.
std::vector<uint64_t> packFields(const BlockInput &block,
                                 std::span<const FieldToPack> fields,
                                 unsigned threads,
                                 const Progress &progress = {});

} // namespace ds
