// What the index knows of one step file.
#pragma once

#include "runtime/model/Attributes.h"
#include "runtime/model/Grid.h"
#include "runtime/model/Ranges.h"

namespace ds {

struct FieldEntry {
  Field field;
  std::vector<uint64_t> shape;
  FieldRanges ranges;
  /// Of the checksums of each rank's elements, for the ranks that have some.
  uint64_t checksum = 0;
  FieldKind kind = FieldKind::Records;
  uint64_t count = 0; ///< Of the records or cells that ranks have given.
  DS_WIRE(field, shape, ranges, checksum, kind, count)

  bool operator==(const FieldEntry &) const = default;
};

/// Tells whether a file is still the one that an entry describes. Seconds,
/// since archives and many file systems keep no more.
struct FileStamp {
  uint64_t sizeBytes = 0;
  int64_t modifiedSeconds = 0;
  DS_WIRE(sizeBytes, modifiedSeconds)

  bool operator==(const FileStamp &) const = default;
};

struct StepEntry {
  std::string service;
  int64_t step = 0;
  FileStamp stamp;
  bool complete = true;
  uint64_t records = 0;
  std::vector<FieldEntry> fields;    ///< By name.
  std::vector<Attribute> attributes; ///< Those that are a few numbers.
  DS_WIRE(service, step, stamp, complete, records, fields, attributes)

  /// It describes blocks in logs, and there is no file yet.
  bool isInLogs = false;
  /// It describes a row of a series, and `stamp` has that row's size.
  bool isInSeries = false;
};

} // namespace ds
