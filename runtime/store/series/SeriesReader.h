// Reads series.h5 as it was when it was opened.
#pragma once

#include "runtime/store/series/SeriesLayout.h"

namespace ds {

inline constexpr const char *seriesLayoutPath = "ds/layout";

class SeriesReader {
public:
  /// Do not keep it for long: until all who have the file open in this process
  /// let go, HDF5 shows none of them a new row.
  static Expected<SeriesReader> open(const Path &path);

  const SeriesLayout &layout() const { return described; }
  uint64_t rows() const { return rowCount; }
  hid_t dataset(size_t column) const { return datasets[column]; }
  hid_t handle() const { return file; }

  Expected<std::vector<int64_t>> steps() const;
  /// The number of rows before that step.
  uint64_t rowsBefore(int64_t step) const;
  /// -1 past the last row.
  int64_t stepAt(uint64_t row) const;

  /// Visits the rows in that range that are intact. It fails at the end if one
  /// is not, and at once if `visit` does.
  Status forEachRow(const std::function<Status(Bytes row)> &visit,
                    uint64_t first = 0, uint64_t end = UINT64_MAX) const;

private:
  bool readCells(size_t column, uint64_t first, uint64_t count, void *to) const;

  Path path;
  hdf5::Handle file;
  SeriesLayout described;
  std::vector<hdf5::Handle> datasets;
  uint64_t rowCount = 0;
};

} // namespace ds
