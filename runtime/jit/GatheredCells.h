// The cells of one grid in a single column, as a kernel makes them or as they
// are fetched from a GPU.
#pragma once

#include "runtime/device/Device.h"
#include "runtime/model/BlockInput.h"

namespace ds {

class GatheredCells {
public:
  static Expected<GatheredCells> allocate(const Field &field, uint64_t cells);

  void takeTile(const std::byte *tile, uint64_t count);
  /// The kernel has left all the cells there, until the step ends.
  void takeWhole(Device &holder, const std::byte *all);

  /// Has the cells alone.
  const BlockInput &block() const { return input; }
  /// For all the cells at once, in place of tiles.
  std::byte *column() { return const_cast<std::byte *>(onHost.columns[0]); }

private:
  explicit GatheredCells(Part room)
      : onHost(std::move(room)), input(onHost, {}) {}

  Part onHost;
  BlockInput input;
  uint64_t takenBytes = 0;
};

} // namespace ds
