#include "runtime/pipeline/collective/BinBox.h"

#include "runtime/support/Text.h"

#include <cmath>

namespace ds {

Expected<std::vector<BinAxis>> findAxes(const RecordReader &reader,
                                        const action::BinBox &mesh,
                                        uint64_t maxCells) {
  size_t dims = mesh.cells.size();
  if (dims < 1 || dims > maxBinDims || mesh.lo.size() != dims ||
      mesh.hi.size() != dims)
    return Error{"'lo', 'hi' and 'cells' need one length, from 1 to " +
                 std::to_string(maxBinDims)};
  Expected<std::vector<Key>> keys = mesh.position.size() == 1
                                        ? reader.findKeys(mesh.position[0])
                                        : reader.findSingleKeys(mesh.position);
  if (!keys)
    return keys.error();
  if (keys->size() < dims && !reader.fields().empty())
    return Error{"the position " + quote(join(mesh.position)) + " has " +
                 plural(keys->size(), "component") + ", but 'cells' has " +
                 std::to_string(dims)};
  keys->resize(dims);

  std::vector<BinAxis> axes;
  double cells = 1;
  for (size_t d = 0; d < dims; ++d) {
    BinAxis axis{(*keys)[d], mesh.lo[d], mesh.hi[d], mesh.cells[d]};
    if (axis.cells < 1 || !(axis.lo < axis.hi) ||
        !std::isfinite(axis.scale(axis.hi)))
      return Error{"each dimension needs a cell, and a finite 'lo' and 'hi' "
                   "with 'lo' the lower"};
    cells *= double(axis.cells);
    axes.push_back(axis);
  }
  if (cells > double(maxCells))
    return Error{"'cells' is " + describe(mesh.cells) + ", but at most " +
                 std::to_string(maxCells) + " are allowed in all"};
  return axes;
}

} // namespace ds
