// What StepWriter puts in a file, whoever writes the cells.
#pragma once

#include "runtime/store/RankValues.h"
#include "runtime/store/write/Draft.h"
#include "runtime/store/write/StepFile.h"

namespace ds {

/// Makes the datasets that grow with the ranks.
class StepData {
public:
  virtual ~StepData() = default;

  /// With its checksums.
  virtual Status writeField(hid_t file, const AssembledField &field) = 0;
  virtual void writeBlockTable(hid_t group) = 0;
  virtual void writePatchTable(hid_t group, const StoredField &field) = 0;
  virtual bool areDividedAlike(const StoredField &a,
                               const StoredField &b) const = 0;
  /// Whether writeField() only linked to a dataset in another file.
  virtual bool isLink(const StoredField &) const { return false; }
};

Status writeContents(hid_t file, const std::string &run,
                     const ServiceStep &step, const FeatureSet &features,
                     const std::vector<AssembledField> &fields,
                     const Attributes &attributes, StepData &data);
/// Makes and publishes the file at `path`, with the cells of all `fields`.
Status writeWhole(const Draft &draft, const Path &path, const std::string &run,
                  const ServiceStep &step, const FeatureSet &features,
                  const std::vector<AssembledField> &fields,
                  const Attributes &attributes);
Status addVtkHdf(hid_t file, const ServiceStep &step,
                 const std::vector<AssembledField> &fields,
                 const Attributes &attributes);
/// Has the file keep those of `unlike` that are among its `attributes`. Warns
/// once for each name, however many steps and services have it.
void addRankValues(ServiceStep &step, RankValues unlike,
                   const Attributes &attributes);

/// A row for each patch: its rank, offsets and counts.
std::vector<int64_t> patchTable(const StoredField &field);
uint64_t patchTableChecksum(const StoredField &field);
inline uint64_t patchTableWidth(const StoredField &field) {
  return 1 + 2 * field.shape.size();
}

std::vector<hdf5::BlockRow> blockRows(const ServiceStep &step);

} // namespace ds
