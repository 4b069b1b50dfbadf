// Which of a step's groups of records an operator runs on, and what is still
// true of the step's attributes afterwards.
#pragma once

#include "runtime/pipeline/collective/RecordReader.h"

namespace ds {

/// The file as if it had only the fields below `group`, or all if that is
/// empty.
Expected<InputFile> takeGroup(const InputFile &file, const std::string &group);

/// A reader for each group, by name. A file with no records has one, of none.
/// `file` must outlive them.
Expected<std::vector<RecordReader>> openGroups(const InputFile &file);

struct RecordGroups {
  /// Chooses the group that has all those keys. Records that are in no group
  /// come first.
  static Expected<RecordGroups> open(const InputFile &file,
                                     const std::vector<std::string> &keys);

  RecordReader chosen;
  std::vector<RecordReader> others;
};

/// The file's attributes, for one that has only the records of `kept`, and the
/// new fields `made`.
Attributes attributesFor(const InputFile &file,
                         const std::vector<const RecordReader *> &kept,
                         const std::vector<Field> &made = {});

} // namespace ds
