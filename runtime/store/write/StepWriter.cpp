#include "runtime/store/write/StepWriter.h"

#include "runtime/model/Encoding.h"
#include "runtime/model/Paths.h"
#include "runtime/store/Holes.h"
#include "runtime/store/write/DatasetWriter.h"
#include "runtime/store/write/FileAttributes.h"
#include "runtime/store/write/ReducedStep.h"
#include "runtime/store/write/RepeatedCells.h"
#include "runtime/store/write/StepShare.h"
#include "runtime/support/Lists.h"

#include <algorithm>
#include <array>
#include <fcntl.h>
#include <unistd.h>

namespace ds {
namespace {

using hdf5::Handle;

/// The part that has the virtual datasets. HDF5 reads a source that is missing
/// as holes, but fails on an external link that leads nowhere. So the step
/// file's links lead there through every other part in turn.
constexpr const char *mapsPart = "fields";
/// HDF5 follows 16 links at most, and a user's file may add a few.
constexpr size_t maxChainedParts = 12;
/// Where merged parts lie in the step file.
constexpr const char *mergedGroup = "ds/parts_merged/";

/// Makes a contiguous dataset, and returns where its bytes are in the file.
uint64_t reserve(hid_t parent, const std::string &name, hid_t type,
                 const std::vector<uint64_t> &shape, ByteSpan fill = {}) {
  Handle properties = hdf5::timeless(H5P_DATASET_CREATE);
  H5Pset_alloc_time(properties, H5D_ALLOC_TIME_EARLY);
  if (fill.empty())
    H5Pset_fill_time(properties, H5D_FILL_TIME_NEVER);
  else
    H5Pset_fill_value(properties, type, fill.data());
  hdf5::makeParents(parent, name);
  return H5Dget_offset(
      Handle(H5Dcreate2(parent, name.c_str(), type, hdf5::spaceFor(shape),
                        H5P_DEFAULT, properties, H5P_DEFAULT)));
}

/// HDF5 reads the name of a virtual dataset's source as a pattern.
std::string literally(std::string_view name) {
  std::string escaped;
  for (char each : name)
    escaped.append(each == '%' ? 2 : 1, each);
  return escaped;
}

/// The space of `whole`, with `part` selected.
Handle select(const Field &field, const Patch &whole, const Patch &part) {
  std::vector<uint64_t> shape;
  std::vector<hsize_t> start, count;
  for (size_t d = 0; d < whole.size(); ++d) {
    shape.push_back(whole[d].count);
    start.push_back(part[d].offset - whole[d].offset);
    count.push_back(part[d].count);
  }
  if (field.components != 1) {
    shape.push_back(field.components);
    start.push_back(0);
    count.push_back(field.components);
  }
  Handle space = hdf5::spaceFor(shape);
  H5Sselect_hyperslab(space, H5S_SELECT_SET, start.data(), nullptr,
                      count.data(), nullptr);
  return space;
}

} // namespace

StepWriter::StepWriter(const OutputFolder &output, std::string runName,
                       ServiceStep own, std::vector<Outline> outlines,
                       bool isAlone)
    : path(output.stepFile(own.service->key.name, own.step)),
      run(std::move(runName)), draft(output, *own.service, own.step, run),
      alone(isAlone ? std::optional(own) : std::nullopt),
      joined(std::move(own)) {
  joined.blocks.clear();
  joined.missingRanks.clear();
  std::ranges::sort(outlines, {},
                    [](const Outline &each) { return each.block.rank; });
  copiesAgree = dropRepeatedCells(outlines);
  for (Outline &outline : outlines) {
    std::ranges::copy(outline.missingRanks,
                      std::back_inserter(joined.missingRanks));
    if (outline.block.parts.empty())
      continue;
    const Part &part = outline.block.parts[0];
    for (size_t i = 0; i < part.fields.size(); ++i)
      if (outline.fields[i].tableRows > 0)
        holders[part.fields[i].name].push_back({runs.size(), i});
    places.push_back({.fields = std::vector<FieldPlace>(part.fields.size())});
    joined.blocks.push_back(std::make_shared<Block>(std::move(outline.block)));
    runs.push_back(std::move(outline));
  }
  std::ranges::sort(joined.missingRanks);
  countsRecords = joined.countsRecords();
  if (alone)
    alone->missingRanks = joined.missingRanks;
}

Status StepWriter::assemble(std::vector<Field> *usual) {
  ServiceStep &step = alone ? *alone : joined;
  RankAttributes ranks(step);
  Expected<std::vector<AssembledField>> fields = step.assembleFields(ranks);
  if (!fields)
    return fields.error();
  assembled = std::move(*fields);
  attributes =
      withCompressionErrors(ranks.storedWith(assembled), step, assembled);
  RankValues unlike, lacked;
  for (const Outline &each : runs) {
    appendAll(unlike, each.unlikeAttributes);
    appendAll(lacked, each.lackedStatics);
  }
  appendAll(lacked, ranks.lackedStatics());
  Status sound =
      copiesAgree ? checkAttributes(attributes, assembled) : copiesAgree;
  if (sound && step.missingRanks.empty() && step.ranksLeftOut.empty())
    sound = checkStatics(lacked, assembled);
  if (std::string message = joined.lacksGroup(); !message.empty())
    sound = Error{message};
  if (!sound)
    return Error{"in step " + std::to_string(joined.step) + ", " +
                 sound.error().message};
  addRankValues(step, ranks.unlikeValues(std::move(unlike)), attributes);
  for (AssembledField &field : assembled)
    if (needsFill(field))
      chooseFill(field, rangesOf(field).overall(),
                 missingValues(attributes, field.field));
  if (!usual)
    return {};
  if (assembled.empty())
    for (const Field &field : *usual)
      assembled.push_back({{.field = field,
                            .shape = {0},
                            .group = std::string(groupOf(field.name))}});
  usual->clear();
  for (const StoredField &field : assembled)
    if (field.kind == FieldKind::Records)
      usual->push_back(field.field);
  return {};
}

bool StepWriter::needsParts() const {
  return service().isCompressed() ||
         std::ranges::any_of(assembled, [](const StoredField &field) {
           return field.widenedTo.has_value();
         });
}

bool StepWriter::canShareFile() const {
  return !needsParts() && mayBeShared() &&
         std::ranges::none_of(assembled, &StoredField::hasHoles);
}

bool StepWriter::canChainParts() const {
  return writers().size() <= maxChainedParts;
}

bool StepWriter::mayBeShared() const {
  return std::ranges::all_of(runs, &Outline::mayShareFile);
}

std::span<const StepWriter::Holder>
StepWriter::holdersOf(const StoredField &field) const {
  auto found = holders.find(field.field.name);
  return found == holders.end() ? std::span<const Holder>() : found->second;
}

FieldRanges StepWriter::rangesOf(const StoredField &field) const {
  FieldRanges ranges(field.field);
  for (Holder holder : holdersOf(field))
    ranges.merge(outlineOf(holder).ranges);
  return ranges;
}

StoredField StepWriter::shareOf(const StoredField &field, Holder holder) const {
  std::span own = field.patchesOf(joined.blocks[holder.run]->rank);
  return {field.field, field.kind, field.shape, {own.begin(), own.end()}};
}

std::set<uint32_t> StepWriter::writers() const {
  std::set<uint32_t> stagers;
  for (const Outline &each : runs)
    stagers.insert(each.stager);
  return stagers;
}

void StepWriter::mapParts(hid_t file, const StoredField &field) const {
  Handle type = hdf5::typeFor(field.datasetType());
  Handle properties = hdf5::timeless(H5P_DATASET_CREATE);
  H5Pset_fill_value(properties, type, holeValue(field).data());
  for (Holder holder : holdersOf(field)) {
    StoredField share = shareOf(field, holder), cropped = share;
    Patch box = crop(cropped);
    Path part = mergesParts ? "." : partOf(runs[holder.run].stager).filename();
    for (const auto &[rank, patch] : share.patches)
      H5Pset_virtual(properties,
                     select(field.field, wholeOf(field.shape), patch),
                     part.c_str(),
                     literally((mergesParts ? mergedGroup : "") +
                               runGroupName(rank) + "/" + field.field.name)
                         .c_str(),
                     select(field.field, box, patch));
  }
  hdf5::makeParents(file, field.field.name);
  writeFill(Handle(H5Dcreate2(file, field.field.name.c_str(), type,
                              hdf5::spaceFor(field.datasetShape()), H5P_DEFAULT,
                              properties, H5P_DEFAULT)),
            field);
}

Status StepWriter::writeMaps() const {
  return draft.createPart(mapsPart, [&](hid_t file) {
    // A field may have that name too.
    Handle group = hdf5::makeGroup(file, chainLinkName);
    for (const StoredField &field : assembled)
      if (!field.patches.empty())
        mapParts(group, field);
    writeAttributes(
        group, attributes, assembled,
        [&](const StoredField *field) { return field && isLink(*field); });
    return Status();
  });
}

/// Each run's boxes are those that its stager will find.
void StepWriter::reserveChecksums(hid_t file, const StoredField &field) {
  std::vector<Patch> boxes;
  std::vector<size_t> firstBoxes;
  for (Holder holder : holdersOf(field)) {
    firstBoxes.push_back(boxes.size());
    StoredField share = shareOf(field, holder);
    Patch origin = hasParts ? crop(share) : wholeOf(field.shape);
    for (Patch &box : hasParts ? checksumBoxes(share, codecFor(joined, field))
                               : checksumBoxesInPlace(share)) {
      for (size_t d = 0; d < box.size(); ++d)
        box[d].offset += origin[d].offset;
      boxes.push_back(std::move(box));
    }
  }
  ChecksumLayout layout(std::move(boxes), field.field.recordBytes());
  uint64_t offset = reserve(file, describeChecksums(file, field, layout),
                            H5T_STD_U64LE, {layout.tiles()});
  auto firstBox = firstBoxes.begin();
  for (auto [holder, column] : holdersOf(field))
    places[holder].fields[column].checksumOffset =
        offset + layout.firstTile(*firstBox++) * sizeof(uint64_t);
}

uint64_t StepWriter::reserveTable(hid_t group, const std::string &name,
                                  hid_t type,
                                  const std::vector<uint64_t> &shape) {
  std::array<char, 32> path{};
  H5Iget_name(group, path.data(), path.size());
  unsealedTables.push_back(path.data() + ("/" + name));
  return reserve(group, name, type, shape);
}

Status StepWriter::writeField(hid_t file, const AssembledField &field) {
  const std::string &name = field.field.name;
  if (field.patches.empty()) {
    Expected<Checksums> none = writeFieldDataset(file, field, {});
    return none ? Status() : none.error();
  }
  uint64_t offset = 0;
  if (mergesParts) {
    mapParts(file, field);
  } else if (hasParts) {
    hdf5::makeParents(file, name);
    H5Lcreate_external(firstLink.c_str(),
                       (chainLinkName + ("/" + name)).c_str(), file,
                       name.c_str(), H5P_DEFAULT, H5P_DEFAULT);
  } else {
    offset = reserve(file, name, hdf5::typeFor(field.field.type),
                     field.datasetShape(),
                     field.hasHoles() ? holeValue(field) : Bytes());
    writeFill(Handle(H5Dopen2(file, name.c_str(), H5P_DEFAULT)), field);
  }
  // Of records or an array, each holder has one patch.
  auto patch = field.patches.begin();
  for (auto [holder, column] : holdersOf(field))
    places[holder].fields[column] = {
        field.shape,
        field.kind == FieldKind::Grid ? 0 : patch++->patch[0].offset, offset};
  for (Holder holder : holdersOf(field))
    places[holder.run].fields[holder.column].ranks =
        transformed(outlineOf(holder).copies, &CopyOutline::rank);
  reserveChecksums(file, field);
  return {};
}

void StepWriter::writeBlockTable(hid_t group) {
  uint64_t offset =
      reserveTable(group, "blocks", hdf5::blockRowType(), {summary().blocks});
  int64_t kept = 0;
  for (size_t i = 0; i < runs.size(); ++i) {
    places[i].blockTableOffset = offset;
    places[i].firstKept = kept;
    offset += summaryOf(runs[i]).blocks * sizeof(hdf5::BlockRow);
    kept += int64_t(summaryOf(runs[i]).kept);
  }
}

void StepWriter::writePatchTable(hid_t group, const StoredField &field) {
  uint64_t rows = 0, width = patchTableWidth(field);
  for (Holder holder : holdersOf(field))
    rows += outlineOf(holder).tableRows;
  uint64_t offset =
      reserveTable(group, field.field.name, H5T_STD_I64LE, {rows, width});
  for (Holder holder : holdersOf(field)) {
    places[holder.run].fields[holder.column].tableOffset = offset;
    offset += outlineOf(holder).tableRows * width * sizeof(int64_t);
  }
}

bool StepWriter::areDividedAlike(const StoredField &a,
                                 const StoredField &b) const {
  auto table = [&](Holder holder) { return outlineOf(holder).tableChecksum; };
  return std::ranges::equal(holdersOf(a), holdersOf(b), {}, table, table);
}

/// HDF5 reads a part that has gone as holes, so readers need a way to tell.
void StepWriter::listParts(hid_t file) const {
  std::vector<std::string> names = {draft.partName(mapsPart)};
  for (uint32_t stager : writers())
    names.push_back(partOf(stager));
  hdf5::writeNames(file, "ds/parts", names);
  H5Lcreate_external(names[0].c_str(), chainLinkName, file, partsRoot,
                     H5P_DEFAULT, H5P_DEFAULT);
}

Expected<std::vector<WritePlan>> StepWriter::plan(FeatureSet merged,
                                                  Sharing sharing) {
  features = std::move(merged);
  if (alone)
    return std::vector<WritePlan>();
  bool inParts = sharing != Sharing::OneFile;
  hasParts = inParts && !holders.empty();
  mergesParts = hasParts && sharing == Sharing::MergedParts;
  bool isChained = keepsParts() && canChainParts();
  firstLink =
      isChained ? partOf(*writers().rbegin()) : draft.partName(mapsPart);
  hasOwnFiles = hasParts || (inParts && !mayBeShared());
  Status made = draft.create([&](hid_t file) {
    Status written = writeContents(file, run, joined, features, assembled,
                                   attributes, *this);
    if (keepsParts())
      listParts(file);
    return written;
  });
  if (!made)
    return draft.publish(made).error();
  if (Status mapped = keepsParts() ? writeMaps() : Status(); !mapped)
    return draft.publish(mapped, hasParts).error();
  std::map<uint32_t, std::vector<RunPlace>> byStager;
  for (size_t i = 0; i < runs.size(); ++i)
    byStager[runs[i].stager].push_back(std::move(places[i]));
  std::vector<WritePlan> shares;
  Path next = draft.partName(mapsPart);
  for (auto &[stager, own] : byStager)
    shares.push_back(
        {stager, hasOwnFiles, countsRecords, std::move(own),
         isChained ? std::exchange(next, partOf(stager)).filename() : ""});
  return shares;
}

Status StepWriter::copyTableRows() const {
  FileDescriptor file(open(draft.path().c_str(), O_WRONLY | O_CLOEXEC));
  if (!file)
    return systemError("write", draft.path());
  for (uint32_t stager : writers()) {
    Path name = draft.folder() / partOf(stager);
    Expected<Handle> part = hdf5::openFile(name);
    if (!part)
      return part.error();
    auto all = decode<std::vector<TableRows>>(
        hdf5::readTable<std::byte>(*part, tableRowsName, H5T_NATIVE_UINT8),
        "table");
    if (std::optional<std::string> failure = hdf5::takeFailure();
        failure || !all)
      return hdf5::unreadable(name, failure ? *failure : all.error().message);
    for (const auto &[offset, rows] : *all)
      if (Status copied = writeAt(file.get(), offset, rows, draft.path());
          !copied)
        return copied;
  }
  // A file server may have kept an error back until the file is closed.
  return close(dup(file.get())) == 0 ? Status()
                                     : systemError("write", draft.path());
}

/// Chunks are copied as they are, compressed or not.
Status StepWriter::mergeParts(hid_t file) const {
  hdf5::makeParents(file, mergedGroup);
  for (size_t i = 0; i < runs.size(); ++i) {
    Path name = draft.folder() / partOf(runs[i].stager);
    Handle part(H5Fopen(name.c_str(), H5F_ACC_RDONLY, hdf5::fileAccess()));
    std::string group = runGroupName(joined.blocks[i]->rank);
    if (H5Ocopy(part, group.c_str(), file, (mergedGroup + group).c_str(),
                H5P_DEFAULT, H5P_DEFAULT) < 0)
      return Error{hdf5::takeFailure().value_or("")};
  }
  return {};
}

Status StepWriter::finish(hid_t file) const {
  if (Status merged = mergesParts ? mergeParts(file) : Status(); !merged)
    return merged;
  for (const std::string &table : unsealedTables)
    hdf5::seal(Handle(H5Dopen2(file, table.c_str(), H5P_DEFAULT)));
  return joined.service->alsoVtkHdf
             ? addVtkHdf(file, joined, assembled, attributes)
             : Status();
}

Status StepWriter::publish(Status written) const {
  if (alone)
    return written ? writeWhole(draft, path, run, *alone, features, assembled,
                                attributes)
                   : written;
  if (written && hasOwnFiles)
    written = copyTableRows();
  if (written)
    written = draft.amend([&](hid_t file) { return finish(file); });
  return draft.publish(written, written ? keepsParts() : hasOwnFiles);
}

StepEntry StepWriter::describe() const {
  StepEntry entry{joined.service->key.name, joined.step, stampOf(path),
                  joined.missingRanks.empty(), summary().kept};
  for (const AssembledField &field : assembled) {
    if (field.isInternal())
      continue;
    FieldEntry &described = entry.fields.emplace_back(startEntry(field));
    ChecksumChain checksums;
    for (Holder holder : holdersOf(field))
      checksums.append(outlineOf(holder).checksums);
    described.ranges.merge(rangesOf(field));
    described.checksum = checksums.value;
  }
  finishEntry(entry, attributes);
  return entry;
}

Expected<StoredStep> StepWriter::commit(Status written,
                                        uint64_t ownFileBytes) const {
  if (Status published = publish(std::move(written)); !published)
    return published.error();
  StoredStep stored{
      summary(), describe(), {assembled.begin(), assembled.end()}};
  // The index must have the values that readers get. Nor have the outlines of
  // a step that was meant for memory told of them.
  if (service().storesInMemory ||
      std::ranges::any_of(service().codecs, &FieldCodec::isLossy)) {
    Expected<InputFile> file = InputFile::open(path);
    Expected<StepEntry> read =
        file ? describeStepFile(stored.entry.service, *file) : file.error();
    if (!read)
      return read.error();
    stored.entry = std::move(*read);
  }
  stored.summary.storedBytes = stored.entry.stamp.sizeBytes;
  if (keepsParts())
    stored.summary.storedBytes +=
        ownFileBytes +
        stampOf(draft.folder() / draft.partName(mapsPart)).sizeBytes;
  return stored;
}

note::Published StepWriter::summary() const {
  note::Published total{joined.service->key, joined.step,
                        joined.missingRanks.empty()};
  for (const Outline &each : runs)
    addCounts(total, summaryOf(each));
  return total;
}

Expected<StoredStep> writeStep(const OutputFolder &output,
                               const std::string &run, const ServiceStep &step,
                               FeatureSet features, std::vector<Field> *usual) {
  Expected<std::vector<Outline>> outlines =
      outlineShare(output, step, 0, /*byRank=*/false);
  if (!outlines)
    return outlines.error();
  ServiceStep own = step;
  if (own.service->program.reduction && !own.isReduced)
    if (Status reduced = finishReduction(output, own, *outlines); !reduced)
      return reduced.error();
  StepWriter writer(output, run, std::move(own), std::move(*outlines),
                    /*isAlone=*/true);
  Status ready = writer.assemble(usual);
  auto places = ready ? writer.plan(std::move(features), Sharing::OneFile)
                      : ready.error();
  return places ? writer.commit({}) : places.error();
}

} // namespace ds
