// The lead's part in writing a step. From the stagers' outlines it makes the
// file as a lone stager would, but for the cells and the tables' rows. Either
// it leaves room for those, or the stagers write files of their own: then it
// maps the cells and copies the rows, so that every file has one writer.
#pragma once

#include "runtime/store/write/Outline.h"
#include "runtime/store/write/StepContents.h"

#include <set>

namespace ds {

class JointFile : StepData {
public:
  /// `header` has no blocks.
  JointFile(const OutputFolder &output, std::string run, ServiceStep header,
            std::vector<Outline> outlines);

  /// It has a block for each run of ranks.
  const ServiceStep &step() const { return joined; }
  const std::vector<AssembledField> &fields() const { return assembled; }
  /// Whether every stager may write to the one file.
  bool mayBeShared() const;

  /// `fields` are those of step(). Returns a place for each stager with blocks.
  Expected<std::vector<SharePlace>> lay(std::vector<AssembledField> fields,
                                        const FeatureSet &features,
                                        bool inParts);
  /// Once every stager has written, or `written` says why not.
  Expected<StepEntry> publish(Status written) const;
  /// But for `storedBytes`.
  note::Published summary() const;
  /// Once it is published, given the size of the stagers' own files.
  uint64_t storedBytes(uint64_t ownFileBytes) const;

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
  FieldRanges rangesOf(const StoredField &field) const;
  /// The field with only the patches of one run.
  StoredField shareOf(const StoredField &field, Holder holder) const;
  std::set<uint32_t> writers() const;
  void reserveChecksums(hid_t file, const StoredField &field);
  uint64_t reserveTable(hid_t group, const std::string &name, hid_t type,
                        const std::vector<uint64_t> &shape);
  void mapParts(hid_t file, const StoredField &field) const;
  Status writeMaps() const;
  void listParts(hid_t file) const;
  Status copyTableRows() const;
  Status finish(hid_t file) const;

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
  std::vector<std::string> unsealedTables;
  bool countsRecords = false;
  /// Own files that have no cells are deleted, and so are no parts.
  bool hasOwnFiles = false, hasParts = false;
};

} // namespace ds
