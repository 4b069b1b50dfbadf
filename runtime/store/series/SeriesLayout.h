// How a series holds its steps' items. Fields and features have columns, with a
// cell for each step. Any other item is stored once, until it changes.
//
// A row is a step's cells, one after another. It names its form, which lists
// the step's items. Columns and forms are only ever added at the end.
#pragma once

#include "runtime/store/series/StepItems.h"

namespace ds {

class SeriesLayout {
public:
  /// The first columns, which every series has.
  enum Own : uint8_t { Step, Time, Checksum, Form, OwnCount };

  struct Entry {
    /// With a column, its value is that of the rows from before it had one.
    Item item;
    std::optional<uint32_t> column;
    DS_WIRE(item, column)
  };

  std::vector<Item> columns; ///< Each with its dataset's path, and no value.
  std::vector<std::vector<Entry>> forms;
  DS_WIRE(columns, forms)

  /// What is read from a file must pass this before any other use.
  bool isSound() const;
  uint64_t rowBytes() const;

  /// Makes a step's row, and adds the columns and the form that it needs.
  /// Fails, with no change, if its fields are not those of the earlier steps.
  Expected<Bytes> makeRow(int64_t step, const std::vector<Item> &items);
  /// Gives an older row its cells of the columns that have been added since.
  void widen(Bytes &row) const;

  static int64_t stepOf(ByteSpan row);
  static size_t formOf(ByteSpan row);
  bool isIntact(ByteSpan row) const;
  std::vector<Item> itemsOf(ByteSpan row, bool withLabels = true) const;

private:
  Status checkFields(const std::vector<Item> &items) const;
  std::optional<uint32_t> columnFor(const Item &item);
  uint32_t addColumn(const Item &item);
  std::vector<uint64_t> offsets() const;
};

} // namespace ds
