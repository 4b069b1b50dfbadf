// A step file's attributes: from the ranks' to those on its datasets and
// groups.
#pragma once

#include "runtime/store/Hdf5.h"
#include "runtime/store/RankValues.h"
#include "runtime/store/write/StepFile.h"

#include <set>

namespace ds {

/// Those of all the ranks, as they were put.
class RankAttributes {
public:
  explicit RankAttributes(const ServiceStep &step);

  /// Fails if ranks disagree on what a field means.
  Status check() const;
  /// Those that hold for the service's output, as a file has them.
  Attributes storedWith(const std::vector<AssembledField> &fields) const;
  /// Those in which ranks differ. If each block stands for a run of ranks,
  /// `withinRuns` is what this gave for those.
  RankValues unlikeValues(RankValues withinRuns = {}) const;
  /// Each mark `static`, with the first rank that has data but lacks that mark
  /// or its field.
  RankValues lackedStatics() const;

  Attributes merged; ///< Where ranks differ, the lowest one's.
  FieldChanges changes;

private:
  void compareGroups(const Block &block);
  Status checkPresence(const Block &block) const;
  const Block &firstWith(const std::string &name) const;

  const ServiceStep &step;
  std::set<std::string> unlike; ///< The names of those in which they differ.
  Status agreement;
  const Block *firstToRun = nullptr;
};

/// Fails if an attribute contradicts its field.
Status checkAttributes(const Attributes &attributes,
                       const std::vector<AssembledField> &fields);

/// Only a rank that has marked a field keeps it for later steps. So this fails
/// if what one has `lacked` may be missing from `fields`.
Status checkStatics(const RankValues &lacked,
                    const std::vector<AssembledField> &fields);

/// Each goes on the longest start of its name that is a field or a group of
/// fields below `root`, and keeps the rest as its name. `isHere` says which
/// fields have their datasets there; it is given null for groups and the root.
void writeAttributes(hid_t root, const Attributes &attributes,
                     const std::vector<AssembledField> &fields,
                     const std::function<bool(const StoredField *)> &isHere);

} // namespace ds
