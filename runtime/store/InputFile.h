// Reads an HDF5 file, ours or anyone's, as one step of records.
#pragma once

#include "runtime/format/Files.h"
#include "runtime/format/Schema.h"

namespace ds {

/// One rank's records in a file.
struct RecordRange {
  int32_t rank = 0;
  uint64_t first = 0;
  uint64_t count = 0;
  uint64_t seen = 0; ///< Before the file's service filtered them.
};

struct InputFile {
  Path path;
  std::vector<Field> fields;         ///< The datasets at the root.
  std::vector<Attribute> attributes; ///< Without `step` and `complete`.
  std::optional<int64_t> step;
  bool complete = true;
  /// As in /ds/blocks, by rank; else one, of rank 0.
  std::vector<RecordRange> blocks;
  std::vector<int32_t> missingRanks;
  /// The run that wrote the file, if it is one of ours.
  std::string run;
  /// What the file holds that is neither a field nor an attribute, and why.
  std::vector<std::string> skipped;

  /// Reads the description, and none of the records.
  static Expected<InputFile> open(const Path &path);

  /// Reads a range of every field, packed, into `columns`.
  Status read(const RecordRange &range,
              std::span<std::byte *const> columns) const;
};

} // namespace ds
