// Packs fields that may be on a GPU, and copies only the cells that are wanted.
#pragma once

#include "runtime/jit/Kernel.h"
#include "runtime/model/Packing.h"

namespace ds {

/// As packFields(). What the input's device does not pack, the host does.
/// `owner` keeps the columns alive.
std::vector<uint64_t> packFields(const KernelInput &input,
                                 std::span<const FieldToPack> fields,
                                 const std::shared_ptr<const void> &owner);

} // namespace ds
