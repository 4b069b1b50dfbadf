// Drives one sweep of a kernel over a block.
#pragma once

#include "runtime/jit/Invocation.h"
#include "runtime/jit/Kernel.h"
#include "runtime/jit/TileReader.h"
#include "runtime/model/Pattern.h"

namespace ds {

/// Where one sink's records go, and what became of it.
struct SinkOutput {
  std::vector<std::byte *> columns;
  uint64_t kept = 0;
  std::vector<uint64_t> checksums;
  Progress progress;
  TileTaker takeTile; ///< In place of `columns`.
  PatternMeter meter;
  uint64_t roomPerRecord = 0; ///< What it takes of Invocation::roomBytes.
};

/// By what they have kept, or by so many records each.
uint64_t roomTakenBy(std::span<const SinkOutput> outputs,
                     std::optional<uint64_t> records = std::nullopt);
inline constexpr const char *lacksRoom =
    "it keeps more than the tap's 'buffer' has room for";

/// `feed` and `count` are in terms of the sweep's layout; `outputs` has an
/// entry for each of its sinks. Faults are left in the invocation's states.
void runSweep(Invocation &invocation, const Sweep &sweep,
              TileReader &tileReader, uint64_t count,
              std::span<SinkOutput> outputs, unsigned threads);

/// Does nothing, and returns false, if the sweep cannot be shared or is too
/// short to gain from it.
bool sweepInParallel(Invocation &invocation, const Sweep &sweep,
                     const TileReader &tileReader, uint64_t count,
                     std::span<SinkOutput> outputs, unsigned threads);

} // namespace ds
