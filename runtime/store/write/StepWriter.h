// Writes a step's file, for one writer or many:
//
//   outlineShare()   each writer sums up its own blocks;
//   plan()           the lead makes the file from the outlines, but for the
//   cells
//                    and the tables' rows, and gives each writer a place;
//   writeShare()     each fills its place;
//   commit()         the lead gives the file its name.
//
// A place is either room in the file, or a file of the writer's own. The lead
// then maps the cells and copies the rows, so that every file has one writer. A
// lone writer needs no place: commit() writes its blocks as it makes the file.
#pragma once

#include "runtime/store/write/Outline.h"
#include "runtime/store/write/StepContents.h"

#include <set>

namespace ds {

/// A file that has been published. Nothing has been added to the index.
struct StoredStep {
  note::Published summary;
  StepEntry entry;
  DS_WIRE(summary, entry)

  std::vector<StoredField> fields; ///< Only its writer has these.
};

/// Where several writers put their cells.
enum class Sharing : uint8_t {
  OneFile,
  Parts,      ///< Each in a file of its own, which stays beside the step file.
  MergedParts ///< The same, and then the lead copies those into the step file.
};

class StepWriter : StepData {
public:
  /// `own` has the lead's blocks, which matter only if it `isAlone`.
  StepWriter(const OutputFolder &output, std::string run, ServiceStep own,
             std::vector<Outline> outlines, bool isAlone);

  const Service &service() const { return *joined.service; }
  /// Fits the outlines together. If no rank put anything, the file has empty
  /// datasets for the records `usual`. Otherwise this step's become the usual.
  Status assemble(std::vector<Field> *usual = nullptr);
  /// Compressed chunks and widened cells cannot be written in place.
  bool needsParts() const;
  /// Whether all had best write to the one file. Holes take no room only in
  /// chunks.
  bool canShareFile() const;
  /// Whether they are few enough that any program fails if one is lost.
  bool canChainParts() const;
  /// Returns a place for each writer that has work to do.
  Expected<std::vector<WritePlan>> plan(FeatureSet merged, Sharing sharing);
  /// Once every writer is done, or `written` says why not. `ownFileBytes` is
  /// the sum of what writeShare() returned.
  Expected<StoredStep> commit(Status written, uint64_t ownFileBytes = 0) const;

  /// In place of those two, for a step that stays in memory: the bytes of its
  /// file, but for the cells.
  Expected<Bytes> imageWithoutCells(const FeatureSet &merged) const;
  note::Published summary() const;

private:
  class WithoutCells;

  /// A run that has elements of a field.
  struct Holder {
    size_t run = 0, column = 0;
  };

  bool mayBeShared() const;
  Status publish(Status written) const;
  StepEntry describe() const;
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
  Path partOf(uint32_t stager) const {
    return draft.partName(std::to_string(stager));
  }
  bool keepsParts() const { return hasParts && !mergesParts; }
  void listParts(hid_t file) const;
  Status copyTableRows() const;
  Status mergeParts(hid_t file) const;
  Status finish(hid_t file) const;

  Status writeField(hid_t file, const AssembledField &field) override;
  void writeBlockTable(hid_t group) override;
  void writePatchTable(hid_t group, const StoredField &field) override;
  bool areDividedAlike(const StoredField &a,
                       const StoredField &b) const override;
  bool isLink(const StoredField &field) const override {
    return keepsParts() && !field.patches.empty();
  }

  Path path;
  std::string run;
  Draft draft;
  std::optional<ServiceStep> alone;
  ServiceStep joined; ///< It has a block for each run of ranks.
  FeatureSet features;
  std::vector<Outline> runs; ///< Their blocks are in `joined`.
  std::vector<RunPlace> places;
  std::map<std::string, std::vector<Holder>> holders;
  Status copiesAgree;
  std::vector<AssembledField> assembled;
  Attributes attributes; ///< As the file has them.
  std::vector<std::string> unsealedTables;
  Path firstLink; ///< The part that the step file's fields link to.
  bool countsRecords = false;
  /// Own files that have no cells are deleted, and so are no parts.
  bool hasOwnFiles = false, hasParts = false, mergesParts = false;
};

/// All of it, for a lone writer.
Expected<StoredStep> writeStep(const OutputFolder &output,
                               const std::string &run, const ServiceStep &step,
                               FeatureSet features = {},
                               std::vector<Field> *usual = nullptr);

} // namespace ds
