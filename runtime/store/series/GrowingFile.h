// A series.h5 that gains rows in place.
//
// HDF5's own ways to lengthen a dataset leave a file that a kill can ruin, or
// that a reader must open specially. So each column here is a contiguous
// dataset with room to spare. A row goes into that room, and then the lengths
// in the datasets' headers go up. Nothing else in the file ever changes; when
// the room runs out, a new file takes its place.
#pragma once

#include "runtime/store/series/SeriesReader.h"

namespace ds {

class GrowingFile {
public:
  /// With no rows yet, and room for that many.
  static Expected<GrowingFile>
  create(const Path &path, const SeriesLayout &layout, uint64_t capacity);
  /// It has no room if another program has rearranged it.
  static Expected<GrowingFile> open(const Path &path);

  const SeriesLayout &layout() const { return described; }
  uint64_t rows() const { return rowCount; }
  uint64_t room() const { return capacity - rowCount; }
  int64_t lastStep() const { return last; }
  /// False once another writer has replaced the file, or added to it.
  bool isCurrent() const;

  /// With `sync`, readers see the rows only once they would outlast a crash.
  Status append(std::span<const Bytes> added, bool sync);
  /// Durably.
  Status rename(const Path &to);

private:
  struct Column {
    uint64_t cellsOffset = 0;
    uint64_t lengthOffset = 0, limitOffset = 0;
  };

  static Expected<GrowingFile> locate(const Path &path,
                                      const SeriesReader &reader);
  Status setLengths(uint64_t length) const;

  Path path;
  FileDescriptor file;
  SeriesLayout described;
  std::vector<Column> columns;
  uint64_t rowCount = 0, capacity = 0;
  int64_t last = -1;
};

} // namespace ds
