// The lead's part in writing a step. From the stagers' outlines it makes the
// file as a lone stager would, but for the cells and the tables of ranks, for
// which it leaves room or maps their own files.
#pragma once

#include "runtime/store/Outline.h"
#include "runtime/store/StepContents.h"

namespace ds {

class JointFile : StepData {
public:
  /// `header` has no blocks.
  JointFile(const OutputFolder &output, std::string run, ServiceStep header,
            std::vector<Outline> outlines);

  /// It has a block for each run of ranks.
  const ServiceStep &step() const { return joined; }
  const std::vector<AssembledField> &fields() const { return assembled; }

  /// `fields` are those of step(). Returns a place for each stager with blocks.
  Expected<std::vector<SharePlace>> lay(std::vector<AssembledField> fields,
                                        const FeatureSet &features,
                                        bool inParts);
  /// Once every stager has written, or `written` says why not.
  Expected<StepEntry> publish(Status written) const;
  note::Published summary() const;

private:
  /// A run that has elements of a field.
  struct Holder {
    size_t run = 0, column = 0;
  };

  std::span<const Holder> holdersOf(const StoredField &field) const;
  const FieldOutline &outlineOf(Holder holder) const {
    return runs[holder.run].fields[holder.column];
  }
  const note::Published &summaryOf(const Outline &outline) const {
    return countsRecords ? outline.withRecords : outline.withoutRecords;
  }
  void mapParts(hid_t file, const StoredField &field) const;
  void listParts(hid_t file) const;

  Status writeField(hid_t file, const AssembledField &field) override;
  void writeBlockTable(hid_t group) override;
  void writePatchTable(hid_t group, const StoredField &field) override;
  bool areDividedAlike(const StoredField &a,
                       const StoredField &b) const override;

  Path path;
  std::string run;
  Draft draft;
  ServiceStep joined;
  std::vector<Outline> runs; ///< Their blocks are in `joined`.
  std::vector<RunPlace> places;
  std::map<std::string, std::vector<Holder>> holders;
  std::vector<AssembledField> assembled;
  bool countsRecords = false, hasParts = false;
};

} // namespace ds
