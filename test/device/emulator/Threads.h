// Runs a kernel. Blocks run in a shuffled order, and the threads of a block
// take turns of uneven length, so that code which lacks a barrier goes wrong.
#pragma once

#include "test/device/emulator/Ptx.h"

namespace ds::ptx {

/// Where the host keeps so many bytes of global memory. Throws if they are not
/// all in one allocation.
using Translator =
    std::function<std::byte *(uint64_t address, uint64_t sizeBytes)>;

/// Throws if the kernel breaks a rule of memory, barriers or votes.
void launch(const Kernel &kernel, uint64_t blocks, uint64_t threads,
            std::span<const uint64_t> arguments, const Translator &translate);

} // namespace ds::ptx
