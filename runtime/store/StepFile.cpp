#include "runtime/store/StepFile.h"

#include "runtime/format/Report.h"
#include "runtime/format/Text.h"
#include "runtime/store/DatasetWriter.h"
#include "runtime/store/InputFile.h"
#include "runtime/store/VtkHdf.h"

#include <algorithm>
#include <set>
#include <unistd.h>

namespace ds {
namespace {

using hdf5::Handle;
using hdf5::makeGroup;
using hdf5::writeAttribute;
using hdf5::writeDataset;

constexpr std::string_view draftPrefix = ".draft";

/// In records, if the step has any record fields; else in the cells of its
/// first grid.
std::vector<hdf5::BlockRow> countBlocks(const ServiceStep &step) {
  auto partOf = [&](const BlockRef &block) -> const Part & {
    return *block->outputOf(*step.service);
  };
  bool hasRecords =
      std::ranges::any_of(step.blocks, [&](const BlockRef &block) {
        return !partOf(block).recordFields().empty();
      });
  std::vector<hdf5::BlockRow> rows;
  int64_t offset = 0;
  for (const BlockRef &block : step.blocks) {
    const Part &part = partOf(block);
    auto grid = std::ranges::find_if(part.domains, &Domain::isGrid);
    bool inCells = !hasRecords && grid != part.domains.end();
    uint64_t kept = inCells ? grid->ownedCells() : part.count;
    uint64_t seen = inCells ? kept : block->seen;
    rows.push_back({block->rank,
                    int64_t(part.cellsSeen ? part.cellsSeen : seen),
                    int64_t(kept), offset});
    offset += int64_t(kept);
  }
  return rows;
}

void writePatchTable(hid_t group, const StoredField &field) {
  std::vector<int64_t> rows;
  for (const auto &[rank, patch] : field.patches) {
    rows.push_back(rank);
    std::ranges::transform(patch, std::back_inserter(rows), &Axis::offset);
    std::ranges::transform(patch, std::back_inserter(rows), &Axis::count);
  }
  const std::string &name = field.field.name;
  writeDataset(group, name, H5T_STD_I64LE,
               {field.patches.size(), 1 + 2 * field.shape.size()}, rows.data());
  if (field.cut.empty())
    return;
  std::vector<int64_t> cut;
  for (const CutAxis &axis : field.cut)
    cut.insert(cut.end(), {axis.start, axis.step, axis.count, axis.dropped});
  Handle attribute(H5Acreate_by_name(
      group, name.c_str(), "slice", H5T_STD_I64LE,
      hdf5::spaceFor(std::vector<uint64_t>{field.cut.size(), 4}), H5P_DEFAULT,
      H5P_DEFAULT, H5P_DEFAULT));
  H5Awrite(attribute, H5T_STD_I64LE, cut.data());
}

/// Fields that are divided alike share one table.
void writePatchTables(hid_t parent, const char *groupName, FieldKind kind,
                      const std::vector<AssembledField> &fields) {
  Handle group;
  std::vector<const StoredField *> written;
  for (const StoredField &field : fields) {
    if (field.kind != kind)
      continue;
    if (!group.valid())
      group = makeGroup(parent, groupName);
    auto alike = std::ranges::find_if(written, [&](const StoredField *other) {
      return other->shape == field.shape && other->cut == field.cut &&
             other->patches == field.patches;
    });
    if (alike == written.end())
      writePatchTable(group, *written.emplace_back(&field));
    else
      H5Lcreate_hard(group, (*alike)->field.name.c_str(), group,
                     field.field.name.c_str(), H5P_DEFAULT, H5P_DEFAULT);
  }
}

void writeParams(hid_t parent, const char *groupName, const std::string &op,
                 const ParamSet &params) {
  Handle group = makeGroup(parent, groupName);
  for (const Param &param : params)
    if (param.op == op)
      writeDataset(group, param.name, hdf5::typeFor(param.type), param.shape,
                   param.value.data());
}

void writeBlockTable(hid_t group, const ServiceStep &step) {
  std::vector<hdf5::BlockRow> rows = countBlocks(step);
  writeDataset(group, "blocks", hdf5::blockRowType(), {rows.size()},
               rows.data());
  if (!step.missingRanks.empty())
    writeDataset(group, "missing_ranks", H5T_STD_I32LE,
                 {step.missingRanks.size()}, step.missingRanks.data());
}

void writeOperator(hid_t operators, const OperatorSource &source,
                   const ServiceStep &step, const FeatureSet &features) {
  Handle group = makeGroup(operators, source.name);
  const std::string &text = source.file.text;
  writeDataset(group, "source",
               hdf5::stringType(std::max<size_t>(text.size(), 1)), {},
               text.c_str());
  writeParams(group, "params", source.name, step.params);
  if (step.nextParams)
    writeParams(group, "next_params", source.name, *step.nextParams);
  Handle featureGroup = makeGroup(group, "features");
  for (const Feature &feature : features) {
    if (feature.op != source.name)
      continue;
    Handle holder = makeGroup(featureGroup, feature.name);
    for (const Statistic &statistic : statisticsOf(feature))
      writeDataset(holder, statistic.name, hdf5::typeFor(statistic.type),
                   statistic.shape, statistic.value.data());
  }
}

Status addVtkHdf(hid_t file, const ServiceStep &step,
                 const std::vector<AssembledField> &fields) {
  StepContents contents{step.step, {}, step.attributes()};
  for (const AssembledField &field : fields)
    contents.fields.push_back(&field);
  // The application's own field has the better right to the name.
  Expected<std::vector<std::string>> warnings =
      hdf5::exists(file, "/VTKHDF")
          ? std::vector<std::string>{"a field named 'VTKHDF' leaves no room "
                                     "for that format"}
          : writeVtkHdf(file, contents, file);
  if (!warnings)
    return warnings.error();
  // One thread at a time is in HDF5, and so here.
  static std::set<std::string> given;
  for (const std::string &warning : *warnings)
    if (std::string line =
            "in " + quote(step.service->key.name) + ", " + warning;
        given.insert(line).second)
      warn(line);
  return {};
}

Status writeContents(hid_t file, const std::string &run,
                     const ServiceStep &step, const FeatureSet &features,
                     const std::vector<AssembledField> &fields) {
  writeAttribute(file, "step", step.step);
  writeAttribute(file, "complete", int64_t{step.missingRanks.empty()});
  for (const Attribute &attribute : step.attributes())
    writeAttribute(file, attribute);
  for (const AssembledField &field : fields)
    if (Status written =
            writeFieldDataset(file, field, step.service->compression);
        !written)
      return written;

  Handle group = makeGroup(file, "ds");
  writeAttribute(group, "format", stepFileFormatVersion);
  writeAttribute(group, "run", run);
  writeAttribute(group, "version", int64_t{step.service->key.version});
  writeBlockTable(group, step);
  writePatchTables(group, "grids", FieldKind::Grid, fields);
  writePatchTables(group, "arrays", FieldKind::Array, fields);
  Handle operators = makeGroup(group, "operators");
  for (const OperatorSource &source : step.service->program.operators)
    writeOperator(operators, source, step, features);
  return step.service->alsoVtkHdf ? addVtkHdf(file, step, fields) : Status();
}

Status publish(const Path &draft, const Path &path, bool sync) {
  if (sync)
    if (Status synced = syncPath(draft); !synced)
      return synced;
  if (rename(draft.c_str(), path.c_str()) != 0)
    return systemError("write", path);
  return sync ? syncPath(path.parent_path()) : Status();
}

} // namespace

void ServiceStep::add(int32_t rank, const BlockRef &block) {
  if (const Part *part = block ? block->outputOf(*service) : nullptr;
      part && part->params == params)
    blocks.push_back(block);
  else
    missingRanks.push_back(rank);
}

Expected<std::vector<AssembledField>> ServiceStep::assembleFields() const {
  std::vector<RankPart> parts;
  for (const BlockRef &block : blocks)
    parts.push_back({block->rank, block->outputOf(*service)});
  Expected<std::vector<AssembledField>> fields = assemble(parts);
  if (!fields)
    return Error{"in step " + std::to_string(step) + ", " +
                 fields.error().message};
  return fields;
}

std::vector<Attribute> ServiceStep::attributes() const {
  std::vector<Attribute> all;
  for (const BlockRef &block : blocks)
    for (const Attribute &attribute : block->attributes)
      if (std::ranges::count(all, attribute.name, &Attribute::name) == 0)
        all.push_back(attribute);
  return all;
}

note::Published ServiceStep::summary() const {
  note::Published total{service->key, step, missingRanks.empty()};
  for (const hdf5::BlockRow &row : countBlocks(*this)) {
    total.seen += row.seen;
    total.kept += row.kept;
  }
  for (const BlockRef &block : blocks) {
    const Part &part = *block->outputOf(*service);

    total.inputBytes += block->inputBytes;
    total.storedBytes += part.ownedBytes();
    ++total.blocks;
    total.blocksInTap += !part.isRaw() && part.maker != Maker::Elsewhere;
    total.blocksSpecialized += part.maker == Maker::TapSpecialized;
  }
  return total;
}

void removeDrafts(const OutputFolder &output) {
  for (const Path &folder : listFolder(output.root))
    for (const Path &file : listFolder(folder))
      if (std::string name = file.filename();
          name.starts_with(draftPrefix) &&
          name.find_first_not_of("0123456789", draftPrefix.size()) ==
              std::string::npos)
        unlink(file.c_str());
}

Status checkReplaceable(const Path &path) {
  if (access(path.c_str(), F_OK) != 0)
    return {};
  if (Expected<InputFile> old = InputFile::open(path); old && !old->complete)
    return {};
  return Error{quote(path.native()) +
               " exists and is not replaced; move it away, or write to another "
               "folder"};
}

Status writeStepFile(const OutputFolder &output, const std::string &run,
                     const ServiceStep &step, const FeatureSet &features,
                     const std::vector<AssembledField> &fields) {
  Path path = output.stepFile(step.service->key.name, step.step);
  if (Status ready = checkReplaceable(path); !ready)
    return ready;
  bool newFolder = access(path.parent_path().c_str(), F_OK) != 0;
  if (Status made = makeFolders(path.parent_path()); !made)
    return made;
  if (newFolder && step.service->sync)
    if (Status synced = syncPath(output.root); !synced)
      return synced;

  Path draft = path.parent_path() /
               (std::string(draftPrefix) + std::to_string(step.step));
  hdf5::beginWork();
  Status written;
  if (Handle file(H5Fcreate(draft.c_str(), H5F_ACC_TRUNC,
                            hdf5::timeless(H5P_FILE_CREATE),
                            hdf5::fileAccess()));
      file.valid())
    written = writeContents(file, run, step, features, fields);
  if (std::optional<std::string> failure = hdf5::takeFailure();
      failure && written)
    written = Error{*failure};
  Status published = written ? publish(draft, path, step.service->sync)
                             : Error{"cannot write " + quote(path.native()) +
                                     ": " + written.error().message};
  if (!published)
    unlink(draft.c_str());
  return published;
}

} // namespace ds
