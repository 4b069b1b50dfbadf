// Adds a rank's cells of one grid to its rows. They come in their order, in
// pieces of any size, and the sums do not depend on where those end.
#pragma once

#include "runtime/model/Encoding.h"
#include "runtime/reduce/Grids.h"

#include <memory>

namespace ds {

/// Gives what a field's stored values mean: unpacked, and NaN where missing.
class Decoder {
public:
  Decoder(Field field, Encoding encoding)
      : field(std::move(field)), encoding(std::move(encoding)) {}

  /// Valid until the next call.
  const double *decode(const std::byte *cells, uint64_t count);

  Field field;
  Encoding encoding;

private:
  std::vector<double> meanings;
};

class CellSums {
public:
  virtual ~CellSums() = default;

  /// `rows` has those of GridRows::boxesOf(), and is added to.
  static std::unique_ptr<CellSums> ofBoxes(const GridRows &plan,
                                           const Domain &cells, Word *rows);
  /// `keys` and `rows` have room for GridRows::keys().
  static std::unique_ptr<CellSums> ofProbes(const GridRows &plan,
                                            const Domain &cells,
                                            std::span<const AxisPlace> places,
                                            int64_t *keys, Word *rows);

  struct Share {
    /// Of its cells, which end where the next share's begin.
    uint64_t first = 0;
    std::unique_ptr<CellSums> sums;
  };
  /// Gives away cells from some way on, in up to so many shares of similar size
  /// that have no row in common. No cell must have been added yet.
  virtual std::vector<Share> split(unsigned) const { return {}; }

  /// Passes over the cells before the next that it needs, and says how many.
  virtual uint64_t skip() { return 0; }
  /// `weights` may be null.
  virtual void add(const double *values, const double *weights,
                   uint64_t count) = 0;
  /// The number of its keys, if it has any.
  virtual std::optional<uint64_t> keysUsed() const { return std::nullopt; }
};

} // namespace ds
