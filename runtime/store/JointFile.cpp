#include "runtime/store/JointFile.h"

#include "runtime/store/DatasetWriter.h"

#include <algorithm>
#include <set>

namespace ds {
namespace {

using hdf5::Handle;

/// Makes a contiguous dataset, and returns where its bytes are in the file.
uint64_t reserve(hid_t parent, const std::string &name, hid_t type,
                 const std::vector<uint64_t> &shape, ByteSpan fill = {}) {
  Handle properties = hdf5::timeless(H5P_DATASET_CREATE);
  H5Pset_alloc_time(properties, H5D_ALLOC_TIME_EARLY);
  if (fill.empty())
    H5Pset_fill_time(properties, H5D_FILL_TIME_NEVER);
  else
    H5Pset_fill_value(properties, type, fill.data());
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

JointFile::JointFile(const OutputFolder &output, std::string runName,
                     ServiceStep header, std::vector<Outline> outlines)
    : path(output.stepFile(header.service->key.name, header.step)),
      run(std::move(runName)), draft(output, *header.service, header.step, run),
      joined(std::move(header)) {
  std::ranges::sort(outlines, {},
                    [](const Outline &each) { return each.block.rank; });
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
}

std::span<const JointFile::Holder>
JointFile::holdersOf(const StoredField &field) const {
  auto found = holders.find(field.field.name);
  return found == holders.end() ? std::span<const Holder>() : found->second;
}

void JointFile::mapParts(hid_t file, const StoredField &field) const {
  Handle type = hdf5::typeFor(field.field.type);
  Handle properties = hdf5::timeless(H5P_DATASET_CREATE);
  H5Pset_fill_value(properties, type, holeValue(field.field.type).data());
  auto next = field.patches.begin();
  for (Holder holder : holdersOf(field)) {
    int32_t rank = joined.blocks[holder.run]->rank;
    std::vector<Patch> patches;
    for (; next != field.patches.end() && next->rank == rank; ++next)
      patches.push_back(next->patch);
    Patch box = boxAround(patches);
    for (const Patch &patch : patches)
      H5Pset_virtual(
          properties, select(field.field, wholeOf(field.shape), patch),
          draft.partName(runs[holder.run].stager).c_str(),
          literally(runGroupName(rank) + "/" + field.field.name).c_str(),
          select(field.field, box, patch));
  }
  Handle dataset(H5Dcreate2(file, field.field.name.c_str(), type,
                            hdf5::spaceFor(field.datasetShape()), H5P_DEFAULT,
                            properties, H5P_DEFAULT));
}

Status JointFile::writeField(hid_t file, const AssembledField &field) {
  uint64_t offset = 0;
  if (field.patches.empty())
    return writeFieldDataset(file, field, Compression::None);
  if (hasParts)
    mapParts(file, field);
  else
    offset = reserve(file, field.field.name, hdf5::typeFor(field.field.type),
                     field.datasetShape(),
                     field.hasHoles() ? holeValue(field.field.type) : Bytes());
  // Of records or an array, each holder has one patch.
  auto patch = field.patches.begin();
  for (auto [holder, column] : holdersOf(field))
    places[holder].fields[column] = {
        field.shape,
        field.kind == FieldKind::Grid ? 0 : patch++->patch[0].offset, offset};
  return {};
}

void JointFile::writeBlockTable(hid_t group) {
  uint64_t offset =
      reserve(group, "blocks", hdf5::blockRowType(), {summary().blocks});
  int64_t kept = 0;
  for (size_t i = 0; i < runs.size(); ++i) {
    places[i].blockTableOffset = offset;
    places[i].firstKept = kept;
    offset += summaryOf(runs[i]).blocks * sizeof(hdf5::BlockRow);
    kept += int64_t(summaryOf(runs[i]).kept);
  }
}

void JointFile::writePatchTable(hid_t group, const StoredField &field) {
  uint64_t rows = 0, width = patchTableWidth(field);
  for (Holder holder : holdersOf(field))
    rows += outlineOf(holder).tableRows;
  uint64_t offset =
      reserve(group, field.field.name, H5T_STD_I64LE, {rows, width});
  for (Holder holder : holdersOf(field)) {
    places[holder.run].fields[holder.column].tableOffset = offset;
    offset += outlineOf(holder).tableRows * width * sizeof(int64_t);
  }
}

bool JointFile::areDividedAlike(const StoredField &a,
                                const StoredField &b) const {
  auto table = [&](Holder holder) { return outlineOf(holder).tableChecksum; };
  return std::ranges::equal(holdersOf(a), holdersOf(b), {}, table, table);
}

/// HDF5 reads a part that has gone as holes, so readers need a way to tell.
void JointFile::listParts(hid_t file) const {
  std::set<std::string> names;
  size_t width = 0;
  for (const Outline &each : runs)
    width = std::max(width,
                     names.insert(draft.partName(each.stager)).first->size());
  std::string text;
  for (const std::string &name : names)
    text += name + std::string(width - name.size(), '\0');
  hdf5::writeDataset(file, "ds/parts", hdf5::stringType(width), {names.size()},
                     text.data());
}

Expected<std::vector<SharePlace>>
JointFile::lay(std::vector<AssembledField> fields, const FeatureSet &features,
               bool inParts) {
  assembled = std::move(fields);
  hasParts = inParts && !holders.empty();
  Status made = draft.create([&](hid_t file) {
    Status written =
        writeContents(file, run, joined, features, assembled, *this);
    if (hasParts)
      listParts(file);
    return written;
  });
  if (!made)
    return draft.publish(made).error();
  std::map<uint32_t, std::vector<RunPlace>> byStager;
  for (size_t i = 0; i < runs.size(); ++i)
    byStager[runs[i].stager].push_back(std::move(places[i]));
  std::vector<SharePlace> shares;
  for (auto &[stager, own] : byStager)
    shares.push_back({stager, hasParts, countsRecords, std::move(own)});
  return shares;
}

Expected<StepEntry> JointFile::publish(Status written) const {
  if (written && joined.service->alsoVtkHdf)
    written = draft.amend(
        [&](hid_t file) { return addVtkHdf(file, joined, assembled); });
  if (Status published = draft.publish(written, hasParts); !published)
    return published.error();
  StepEntry entry{joined.service->key.name, joined.step, stampOf(path),
                  joined.missingRanks.empty(), summary().kept};
  for (const AssembledField &field : assembled) {
    FieldEntry &described = entry.fields.emplace_back(startEntry(field));
    ChecksumChain checksums;
    for (Holder holder : holdersOf(field)) {
      described.ranges.merge(outlineOf(holder).ranges);
      checksums.append(outlineOf(holder).checksums);
    }
    described.checksum = checksums.value;
  }
  finishEntry(entry, joined.attributes());
  return entry;
}

note::Published JointFile::summary() const {
  using note::Published;
  Published total{joined.service->key, joined.step,
                  joined.missingRanks.empty()};
  for (const Outline &each : runs)
    for (uint64_t Published::*count :
         {&Published::seen, &Published::kept, &Published::inputBytes,
          &Published::storedBytes, &Published::blocks, &Published::blocksInTap,
          &Published::blocksSpecialized})
      total.*count += summaryOf(each).*count;
  return total;
}

} // namespace ds
