#include "runtime/store/write/StepShare.h"

#include "runtime/model/Encoding.h"
#include "runtime/store/FileSystem.h"
#include "runtime/store/write/DatasetWriter.h"
#include "runtime/store/write/FileAttributes.h"
#include "runtime/store/write/StepContents.h"
#include "runtime/support/Lists.h"

#include <algorithm>
#include <fcntl.h>
#include <unistd.h>

namespace ds {
namespace {

std::vector<ServiceStep> splitIntoRuns(const ServiceStep &own, bool byRank) {
  std::vector<ServiceStep> runs;
  for (const BlockRef &block : own.blocks) {
    if (runs.empty() || byRank ||
        runs.back().blocks.back()->rank + 1 != block->rank)
      runs.push_back({own.service, own.step});
    runs.back().blocks.push_back(block);
  }
  return runs;
}

/// Each is a whole branch of the tree by which partial results are merged.
std::vector<ServiceStep> splitIntoBranches(const ServiceStep &own,
                                           bool byRank) {
  std::vector<ServiceStep> branches;
  for (const ServiceStep &run : splitIntoRuns(own, byRank))
    for (std::span rest = run.blocks; !rest.empty();) {
      size_t size = std::bit_floor(rest.size());
      while (rest[0]->rank % size != 0)
        size /= 2;
      branches.push_back({own.service,
                          own.step,
                          {},
                          {rest.begin(), rest.begin() + ptrdiff_t(size)}});
      rest = rest.subspan(size);
    }
  return branches;
}

void addGridsRead(Part &whole, const Part &part) {
  for (const auto &[name, domain] : part.gridsRead) {
    if (domain.patches.empty())
      continue;
    auto known = std::ranges::find(whole.gridsRead, name, &GridRead::name);
    if (known == whole.gridsRead.end())
      known = whole.gridsRead.insert(known, {name, {domain.shape}});
    for (const Patch &patch : domain.patches)
      addJoined(known->domain.patches, patch);
  }
}

Expected<Outline> outlineRun(ServiceStep run, uint32_t stager, bool byRank) {
  RankAttributes attributes(run);
  Expected<std::vector<AssembledField>> fields = run.assembleFields(attributes);
  if (!fields)
    return fields.error();
  const Block &first = *run.blocks[0];
  bool isForMemory = run.service->storesInMemory;
  Attributes stored = attributes.storedWith(*fields);
  Outline outline{stager,
                  {.ordinal = first.ordinal,
                   .rank = first.rank,
                   .inputBytes = run.summary().inputBytes,
                   .attributes = attributes.merged}};
  Part &whole = outline.block.parts.emplace_back(
      Part{.service = first.outputOf(*run.service)->service,
           .changes = attributes.changes,
           .lacksGroup = run.lacksGroup()});
  for (const BlockRef &block : run.blocks)
    addGridsRead(whole, *block->outputOf(*run.service));
  for (const AssembledField &field : *fields) {
    std::vector<Patch> joined;
    for (const RankPatch &each : field.patches)
      addJoined(joined, each.patch);
    whole.add(field.field, field.setOf(std::move(joined)));
    FieldOutline &described =
        outline.fields.emplace_back(FieldOutline{FieldRanges(field.field),
                                                 {},
                                                 field.patches.size(),
                                                 patchTableChecksum(field)});
    if (isForMemory)
      described.table = patchTable(field);
    // A step in memory has no entry in the index, and so is spared this pass
    // unless its holes or its copies need it.
    bool readsCells =
        !byRank &&
        (!isForMemory || field.mayRepeat ||
         (field.kind == FieldKind::Grid && !isFloat(field.field.type)));
    Bytes missing = missingValues(stored, field.field);
    for (const AssembledField::Share &share : field.shares) {
      CopyOutline copy{share.rank, {}, FieldRanges(field.field)};
      if (readsCells)
        copy.checksums = addElements(copy.ranges, share, missing);
      if (readsCells && !positionOffsetOf(field.field.name).empty()) {
        BlockInput block(*share.part, {});
        block.attributes = stored;
        copy.ranges = rangesOfSum(block, share.column).value_or(copy.ranges);
      }
      described.ranges.merge(copy.ranges);
      described.checksums.append(copy.checksums);
      if (field.mayRepeat) {
        copy.patches = share.part->setOf(share.column).after({}).patches;
        described.copies.push_back(std::move(copy));
      }
    }
  }
  outline.unlikeAttributes = attributes.unlikeValues();
  outline.lackedStatics = attributes.lackedStatics();
  outline.withoutRecords = run.summary();
  if (isForMemory)
    outline.rowsWithoutRecords = blockRows(run);
  run.othersHaveRecords = true;
  outline.withRecords = run.summary();
  if (isForMemory)
    outline.rowsWithRecords = blockRows(run);
  return outline;
}

Expected<Outline> outlineBranch(ServiceStep branch, uint32_t stager,
                                bool byRank) {
  const Service &service = *branch.service;
  const Reduction &reduction = service.program.reduction;
  Expected<Tables> merged = mergeRanks(
      reduction, transformed(branch.blocks, &Block::rank), [&](size_t i) {
        const Block &block = *branch.blocks[i];
        return Tables::read(reduction, *block.outputOf(service), block.rank,
                            branch.step);
      });
  if (!merged)
    return Error{"in step " + std::to_string(branch.step) + ", " +
                 merged.error().message};
  for (BlockRef &block : branch.blocks) {
    Block bare = *block;
    bare.parts = {*block->outputOf(service)};
    static_cast<StepSchema &>(bare.parts[0]) = {};
    block = std::make_shared<Block>(std::move(bare));
  }
  Expected<Outline> outline = outlineRun(std::move(branch), stager, byRank);
  if (outline)
    outline->reduced = std::move(*merged);
  return outline;
}

void keepRanks(AssembledField &field, const std::vector<int32_t> &ranks) {
  auto isLeftOut = [&](int32_t rank) {
    return !std::ranges::binary_search(ranks, rank);
  };
  std::erase_if(field.patches,
                [&](const RankPatch &each) { return isLeftOut(each.rank); });
  std::erase_if(field.places, [&](AssembledField::Place place) {
    return isLeftOut(field.shares[place.share].rank);
  });
}

class ShareWriter {
public:
  ShareWriter(const Draft &draft, const ServiceStep &own,
              const WritePlan &place)
      : path(draft.path()), own(own), place(place) {}

  /// `ownFile` is not valid unless the place says so.
  Status write(hid_t ownFile) {
    if (!place.hasOwnFile) {
      file = FileDescriptor(open(path.c_str(), O_WRONLY | O_CLOEXEC));
      if (!file)
        return systemError("write", path);
    }
    auto runPlace = place.runs.begin();
    for (ServiceStep &run : splitIntoRuns(own, false)) {
      run.othersHaveRecords = place.countsRecords;
      if (Status written = writeRun(run, *runPlace++, ownFile); !written)
        return written;
    }
    if (!place.nextPart.empty())
      H5Lcreate_external(place.nextPart.c_str(), chainLinkName, ownFile,
                         chainLinkName, H5P_DEFAULT, H5P_DEFAULT);
    if (place.hasOwnFile) {
      Bytes all = encode(forLead);
      hdf5::writeDataset(ownFile, tableRowsName, H5T_STD_U8LE, {all.size()},
                         all.data());
      return {};
    }
    // A file server may have kept an error back until the file is closed.
    if ((own.service->sync ? fsync(file.get()) : close(dup(file.get()))) != 0)
      return systemError("write", path);
    return {};
  }

private:
  Status writeTable(uint64_t offset, const auto &rows) {
    ByteSpan bytes = std::as_bytes(std::span(rows));
    if (!place.hasOwnFile)
      return writeAt(file.get(), offset, bytes, path);
    forLead.push_back({offset, {bytes.begin(), bytes.end()}});
    return {};
  }

  Status writeRun(const ServiceStep &run, const RunPlace &where,
                  hid_t ownFile) {
    std::vector<hdf5::BlockRow> rows = blockRows(run);
    for (hdf5::BlockRow &row : rows)
      row.offset += where.firstKept;
    Status written = writeTable(where.blockTableOffset, rows);
    hdf5::Handle group;
    if (place.hasOwnFile)
      group = hdf5::makeGroup(ownFile, runGroupName(run.blocks[0]->rank));
    std::vector<AssembledField> fields =
        std::move(*run.assembleFields(RankAttributes(run)));
    for (size_t i = 0; written && i < fields.size(); ++i) {
      if (fields[i].mayRepeat)
        keepRanks(fields[i], where.fields[i].ranks);
      if (!fields[i].patches.empty())
        written = writeField(std::move(fields[i]), where.fields[i], group);
    }
    return written;
  }

  Status writeField(AssembledField field, const FieldPlace &where,
                    hid_t group) {
    field.shape = where.shape;
    for (RankPatch &each : field.patches)
      each.patch[0].offset += where.firstElement;
    if (where.tableOffset != 0)
      if (Status written = writeTable(where.tableOffset, patchTable(field));
          !written)
        return written;
    auto writeCells = [&](uint64_t offsetBytes, ByteSpan cells) {
      return writeAt(file.get(), where.datasetOffset + offsetBytes, cells,
                     path);
    };
    if (place.hasOwnFile)
      crop(field);
    ChosenCodec codec = codecFor(own, field);
    codec.hidesHoles = true;
    Expected<Checksums> sums = place.hasOwnFile
                                   ? writeFieldDataset(group, field, codec)
                                   : writeFieldInPlace(field, writeCells);
    return sums ? writeTable(where.checksumOffset, *sums) : sums.error();
  }

  const Path path;
  const ServiceStep &own;
  const WritePlan &place;
  FileDescriptor file;
  std::vector<TableRows> forLead;
};

} // namespace

Expected<std::vector<Outline>> outlineShare(const OutputFolder &output,
                                            const ServiceStep &own,
                                            uint32_t stager, bool byRank) {
  std::vector<Outline> outlines;
  if (!own.missingRanks.empty())
    outlines.push_back({.stager = stager, .missingRanks = own.missingRanks});
  bool isPartial = own.service->program.reduction && !own.isReduced;
  for (ServiceStep &run :
       (isPartial ? splitIntoBranches : splitIntoRuns)(own, byRank)) {
    Expected<Outline> outline = (isPartial ? outlineBranch : outlineRun)(
        std::move(run), stager, byRank);
    if (!outline)
      return outline.error();
    outline->mayShareFile =
        allowsSharedWrites(output.root / own.service->key.name);
    outlines.push_back(std::move(*outline));
  }
  return outlines;
}

Expected<uint64_t> writeShare(const Draft &draft, const ServiceStep &own,
                              const WritePlan &place) {
  auto write = [&](hid_t ownFile) {
    return ShareWriter(draft, own, place).write(ownFile);
  };
  std::string part = std::to_string(place.stager);
  Status written =
      place.hasOwnFile ? draft.createPart(part, write) : write(H5I_INVALID_HID);
  if (!written)
    return written.error();
  return stampOf(draft.folder() / draft.partName(part)).sizeBytes;
}

} // namespace ds
