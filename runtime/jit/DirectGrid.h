// One output's cells of a grid, which are added to a window from where they
// lie, and so have no rows in the part. They are added only once the block is
// sure to leave, since that cannot be undone.
#pragma once

#include "runtime/jit/GatheredCells.h"
#include "runtime/jit/device/DeviceValues.h"
#include "runtime/model/Packing.h"

namespace ds {

class DirectGrid {
public:
  /// Is given values, and the number of those before them.
  using Taker = std::function<void(size_t, std::span<const double>)>;

  /// A field of `block`, which must outlive it.
  struct Source {
    const BlockInput *block = nullptr;
    size_t field = 0;
    Cut cut;
    bool isMade = false; ///< By the kernel, and not put.
  };

  /// Once the kernel has run on `input`.
  DirectGrid(size_t column, Domain cells, RowLayout layout, Decoder decoder,
             Source given, const KernelInput &input);

  /// Of one number each, as many for a cell as `layout` has.
  uint64_t values() const { return cells.ownedCells() * layout.size(); }
  bool isMade() const { return source.isMade; }
  /// Copies the cells to the host, if they are not there.
  Status fetch();
  /// After that, gives each value once, perhaps in several threads; NaN if it
  /// is missing.
  void read(const Taker &take) const;
  std::vector<double> readAll() const;
  /// On `device`, for as long as the run's current Scope.
  const abi::device::Values *placeOn(DeviceRun &run) const;

  const size_t column;
  const Domain cells;
  const RowLayout layout;
  const int32_t rank;
  /// Null unless it has the cells, and can add them with `code`.
  Device *device = nullptr;
  const DeviceCode *code = nullptr;

private:
  const BlockInput &block() const {
    return fetched ? fetched->block() : *source.block;
  }
  FieldToPack field() const;
  CellReader reader() const {
    return block().read(field().field, field().view);
  }
  bool isOnGpu() const { return !block().inputs[field().field].gpu.empty(); }

  const Decoder decoder;
  const Source source;
  const unsigned threads;
  std::optional<GatheredCells> fetched;
};

} // namespace ds
