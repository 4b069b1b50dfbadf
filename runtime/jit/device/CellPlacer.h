// Tells a GPU where the cells are that the host's readers would give.
#pragma once

#include "runtime/device/DeviceRun.h"
#include "runtime/model/CellReader.h"

namespace ds {

/// What is in the host's memory is copied to the GPU. The run is declined if
/// the GPU cannot read the rest.
class CellPlacer {
public:
  explicit CellPlacer(DeviceRun &run) : run(run) {}

  /// From one reader, or from one for each component.
  abi::device::Cells placeCells(std::span<const CellReader> readers,
                                ScalarType type);
  /// Each may be cut into `scalars` of its scalars, unless that is 0.
  abi::device::Cells placeRecords(const CellReader &reader, ScalarType type,
                                  uint64_t scalars = 0);
  abi::device::Cells placeCoordinates(const Domain &set, const Cut &cut);

private:
  const char *originOf(const CellReader::Walk &walk, ScalarType type);

  DeviceRun &run;
  std::map<std::pair<const std::byte *, uint64_t>, std::byte *> copies;
};

} // namespace ds
