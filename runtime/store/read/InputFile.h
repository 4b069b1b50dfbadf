// Describes a step: an HDF5 file, ours or anyone's, or one that is imported.
// StepReader reads it.
#pragma once

#include "runtime/journal/Notes.h"
#include "runtime/model/Params.h"
#include "runtime/store/Hdf5.h"
#include "runtime/store/RankValues.h"
#include "runtime/store/StoredField.h"
#include "runtime/support/Files.h"

#include <functional>
#include <optional>

namespace ds {

/// A row of /ds/blocks.
struct RecordRange {
  int32_t rank = 0;
  uint64_t first = 0;
  uint64_t count = 0;
  uint64_t seen = 0; ///< Before the file's service filtered them.
};

struct InputField : StoredField {
  std::string dataset;              ///< Its path in the file.
  std::vector<std::string> members; ///< The way into a compound type.
  /// The step's index along the first dimension, if the dataset has them all.
  std::optional<int64_t> frame;
  Bytes constant; ///< Each element's value, if there is no dataset.
};

/// Reads a box of a field, packed. A copy of it may hold what it has read.
using ElementReader =
    std::function<Status(const InputField &, const Patch &, std::byte *to)>;

/// Mostly, how to read a file that is not one of ours.
struct InputOptions {
  /// Where the datasets are, if not at the root. A step file is read whole.
  std::string group;
  /// Datasets of one or two dimensions are grids, as those of more always are.
  bool allGrids = false;
  /// The fields that will be stored, if not all. The others need not be
  /// readable, nor as long as these.
  std::vector<std::string> kept;
  /// Our own grids are read as if they had been put with no ghosts.
  bool ignoresGhosts = false;
};

struct InputFile {
  Path path;
  std::vector<InputField> fields;
  /// The arrays that GhostCells.h describes.
  std::vector<InputField> internalFields;
  Attributes attributes; ///< Without `step` and `complete`.
  RankValues rankValues;
  std::optional<int64_t> step;
  bool complete = true;
  /// As in /ds/blocks, by rank; else one, of rank 0.
  std::vector<RecordRange> blocks;
  std::vector<int32_t> missingRanks;
  /// The run that wrote the file, if it is one of ours.
  std::string run;
  uint32_t version = 0; ///< Of its service, likewise.
  /// It is a step file, and none from before they had checksums.
  bool hasChecksums = false;
  /// The stagers' files to which its datasets are mapped.
  std::vector<Path> parts;
  /// What the file holds that is neither a field nor an attribute, and why.
  std::vector<std::string> skipped;
  /// It is a step of a format that we know, whose groups are groups of fields.
  bool isImported = false;
  ElementReader elements; ///< Null if the fields are HDF5 datasets.

  /// Reads the description, and none of the fields' elements.
  static Expected<InputFile> open(const Path &path,
                                  const InputOptions &options = {});
  /// The same, of a file that is open, and that goes by `path`.
  static Expected<InputFile> describe(hid_t file, const Path &path,
                                      const InputOptions &options = {});

  /// Null if there is none.
  const InputField *find(std::string_view name) const;
  Attributes attributesOf(int32_t rank) const {
    return withOwnValues(attributes, rankValues, rank);
  }
  /// Those of one group, or of all.
  uint64_t records(std::optional<std::string_view> group = {}) const;
  /// What its writer would have noted, as far as the file can say.
  note::Published summary(const std::string &service) const;
  /// Sets `params`, histories aside, to those that this step used.
  Status readParams(ParamSet &params) const;
  /// Sets `params` to what `specialize` made of this step.
  Status readNextParams(ParamSet &params) const;
};

} // namespace ds
