// One output's cells of a grid, which are added to a window from where they
// lie, and so have no rows in the part. They are added only once the block is
// sure to leave, since that cannot be undone.
#pragma once

#include "runtime/jit/device/DeviceValues.h"
#include "runtime/model/Packing.h"

namespace ds {

class DirectGrid {
public:
  /// Is given values, and the number of those before them.
  using Taker = std::function<void(size_t, std::span<const double>)>;

  /// A field of `block`, which must outlive it.
  struct Put {
    const BlockInput *block = nullptr;
    size_t field = 0;
    Cut cut;
  };

  /// With nothing `put`, the kernel makes it.
  DirectGrid(size_t column, Domain cells, RowLayout layout, Decoder decoder,
             std::optional<Put> put)
      : column(column), cells(std::move(cells)), layout(std::move(layout)),
        isMade(!put), decoder(std::move(decoder)), put(std::move(put)) {}

  /// Before the kernel runs.
  Status begin();
  void takeTile(const std::byte *tile, uint64_t count);
  /// The kernel has left all the cells there, until the step ends.
  void takeWhole(Device &holder, const std::byte *all);
  /// After the kernel has run. Fetches the cells, unless the GPU can add them.
  Status finish(const KernelInput &input);

  /// Of one number each, as many for a cell as `layout` has.
  uint64_t values() const { return cells.ownedCells() * layout.size(); }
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
  const bool isMade;
  /// Null unless it has the cells, and can add them with `code`.
  Device *device = nullptr;
  const DeviceCode *code = nullptr;
  int32_t rank = 0;

private:
  const BlockInput &source() const { return put ? *put->block : own; }
  FieldToPack field() const;
  CellReader reader() const {
    return source().read(field().field, field().view);
  }
  bool isOnGpu() const { return !source().inputs[field().field].gpu.empty(); }
  Status makeRoomOnHost();
  void readFromHost();

  const Decoder decoder;
  std::optional<Put> put;
  BlockInput own; ///< Has the cells alone, unless they are `put`.
  Part onHost;
  uint64_t takenBytes = 0;
  unsigned threads = 1;
};

/// Says once why a GPU does not sum a window.
void warnOfWindowCopies(Device &device, int32_t rank, const Error &why);

} // namespace ds
