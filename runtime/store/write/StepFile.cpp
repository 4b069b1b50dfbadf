#include "runtime/store/write/StepFile.h"

#include "runtime/model/Axes.h"
#include "runtime/store/GhostCells.h"
#include "runtime/store/Provenance.h"
#include "runtime/store/catalog/Catalog.h"
#include "runtime/store/export/VtkHdf.h"
#include "runtime/store/write/DatasetWriter.h"
#include "runtime/store/write/FileAttributes.h"
#include "runtime/store/write/StepContents.h"
#include "runtime/support/Checksum.h"
#include "runtime/support/Text.h"
#include "runtime/support/Warnings.h"

#include <algorithm>
#include <set>

namespace ds {
namespace {

using hdf5::Handle;
using hdf5::makeGroup;
using hdf5::writeAttribute;
using hdf5::writeDataset;

void writeCut(hid_t group, const StoredField &field) {
  std::vector<int64_t> cut;
  for (const CutAxis &axis : field.cut)
    cut.insert(cut.end(), {axis.start, axis.step, axis.count, axis.dropped});
  Handle attribute(H5Acreate_by_name(
      group, field.field.name.c_str(), "slice", H5T_STD_I64LE,
      hdf5::spaceFor(std::vector<uint64_t>{field.cut.size(), 4}), H5P_DEFAULT,
      H5P_DEFAULT, H5P_DEFAULT));
  H5Awrite(attribute, H5T_STD_I64LE, cut.data());
}

bool isInGroup(const StoredField &field) {
  return field.group && !field.group->empty();
}

/// Fields that are divided alike share one table.
void writePatchTables(hid_t parent, const char *groupName,
                      bool (*isListed)(const StoredField &),
                      const std::vector<AssembledField> &fields,
                      StepData &data) {
  Handle group;
  std::vector<const StoredField *> written;
  for (const StoredField &field : fields) {
    if (!isListed(field) || field.isInternal())
      continue;
    if (!group.valid())
      group = makeGroup(parent, groupName);
    auto alike = std::ranges::find_if(written, [&](const StoredField *other) {
      return other->shape == field.shape && other->cut == field.cut &&
             data.areDividedAlike(*other, field);
    });
    if (alike != written.end()) {
      hdf5::makeParents(group, field.field.name);
      H5Lcreate_hard(group, (*alike)->field.name.c_str(), group,
                     field.field.name.c_str(), H5P_DEFAULT, H5P_DEFAULT);
      continue;
    }
    data.writePatchTable(group, *written.emplace_back(&field));
    if (!field.cut.empty())
      writeCut(group, field);
  }
}

void writeParams(hid_t parent, const char *groupName, const std::string &op,
                 const ParamSet &params) {
  Handle group = makeGroup(parent, groupName);
  for (const Param &param : params)
    if (param.op == op && !param.recalls)
      writeDataset(group, param.name, hdf5::typeFor(param.type), param.shape,
                   param.value.data());
}

void writeHistories(hid_t parent, const std::string &op,
                    const ParamSet &params) {
  Handle group;
  for (const Param &param : params) {
    if (param.op != op || !param.recalls)
      continue;
    if (!group.valid())
      group = makeGroup(parent, "history");
    writeDataset(group, param.name, hdf5::typeFor(param.type), param.shape,
                 param.value.data());
  }
}

void writeOperator(hid_t operators, const OperatorSource &source,
                   const ServiceStep &step, const FeatureSet &features) {
  Handle group = makeGroup(operators, source.name);
  writeSources(group, source);
  writeParams(group, "params", source.name, step.params);
  if (step.nextParams) {
    writeParams(group, "next_params", source.name, *step.nextParams);
    writeHistories(group, source.name, *step.nextParams);
  }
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

void writeAuxiliary(hid_t group, const AuxiliaryDataset &auxiliary) {
  if (auxiliary.type == ScalarType::Char)
    writeDataset(group, auxiliary.path,
                 hdf5::stringType(auxiliary.values.size()), {},
                 auxiliary.values.data());
  else
    writeDataset(group, auxiliary.path, hdf5::typeFor(auxiliary.type),
                 {auxiliary.values.size() / sizeOf(auxiliary.type)},
                 auxiliary.values.data());
}

/// Without those of a group that a service has counted, and stored no field of.
uint64_t storedRecords(const Part &part) {
  StepSchema counted;
  for (size_t i = 0; i < part.fields.size(); ++i)
    if (const Domain &set = part.setOf(i); set.group)
      counted.setRecords(*set.group, set.ownedCells());
  return counted.records();
}

class WholeStep final : public StepData {
public:
  explicit WholeStep(const ServiceStep &step) : step(step) {}

  Status writeField(hid_t file, const AssembledField &field) override {
    ChosenCodec codec = codecFor(step, field);
    Expected<Checksums> sums = writeFieldDataset(file, field, codec);
    if (!sums)
      return sums.error();
    if (!sums->empty())
      writeDataset(file,
                   describeChecksums(file, field,
                                     {checksumBoxes(field, codec),
                                      field.field.recordBytes()}),
                   H5T_STD_U64LE, {sums->size()}, sums->data());
    return {};
  }
  void writeBlockTable(hid_t group) override {
    std::vector<hdf5::BlockRow> rows = blockRows(step);
    writeDataset(group, "blocks", hdf5::blockRowType(), {rows.size()},
                 rows.data());
  }
  void writePatchTable(hid_t group, const StoredField &field) override {
    writeDataset(group, field.field.name, H5T_STD_I64LE,
                 {field.patches.size(), patchTableWidth(field)},
                 patchTable(field).data());
  }
  bool areDividedAlike(const StoredField &a,
                       const StoredField &b) const override {
    return a.patches == b.patches;
  }

private:
  const ServiceStep &step;
};

/// One thread at a time is in HDF5, and so here.
void warnOnce(const std::string &key, const std::string &line) {
  static std::set<std::string> given;
  if (given.insert(key).second)
    warn(line);
}

void listDroppedGhosts(hid_t group, const std::vector<AssembledField> &fields) {
  std::vector<std::string> names;
  for (const StoredField &field : fields)
    if (field.ghosts == StoredGhosts::Dropped)
      names.push_back(field.field.name);
  std::ranges::sort(names);
  if (!names.empty())
    hdf5::writeNames(group, "dropped_ghosts", names);
}

} // namespace

void addRankValues(ServiceStep &step, RankValues unlike,
                   const Attributes &attributes) {
  std::erase_if(unlike, [&](const RankValue &each) {
    return !attributes.find(each.attribute.name);
  });
  if (unlike.empty())
    return;
  step.auxiliaries.push_back({rankValuesName, ScalarType::U8, encode(unlike)});
  for (std::string_view last; const auto &[rank, attribute] : unlike)
    if (std::exchange(last, attribute.name) != attribute.name)
      warnOnce(attribute.name,
               "in step " + std::to_string(step.step) +
                   ", ranks put different values for the attribute " +
                   quote(attribute.name) +
                   "; readers get the lowest rank's. To read each rank's, put "
                   "it as an array");
}

std::vector<int64_t> patchTable(const StoredField &field) {
  std::vector<int64_t> rows;
  for (const auto &[rank, patch] : field.patches) {
    rows.push_back(rank);
    std::ranges::transform(patch, std::back_inserter(rows), &Axis::offset);
    std::ranges::transform(patch, std::back_inserter(rows), &Axis::count);
  }
  return rows;
}

uint64_t patchTableChecksum(const StoredField &field) {
  std::vector<int64_t> table = patchTable(field);
  return checksum(std::as_bytes(std::span(table)));
}

Status addVtkHdf(hid_t file, const ServiceStep &step,
                 const std::vector<AssembledField> &fields,
                 const Attributes &attributes) {
  StepContents contents{.source = {file},
                        .step = step.step,
                        .attributes = attributes,
                        .complete = step.missingRanks.empty()};
  for (const AssembledField &field : fields)
    if (!field.isInternal())
      contents.fields.push_back(&field);
  Expected<Quantities> quantities = Quantities::of(contents);
  if (!quantities)
    return quantities.error();
  // The application's own field has the better right to the name.
  std::vector<std::string> warnings =
      hdf5::exists(file, "/VTKHDF")
          ? std::vector<std::string>{"a field named 'VTKHDF' leaves no room "
                                     "for that format"}
          : writeVtkHdf(contents, *quantities, file);
  for (const Error &why : quantities->unplaced)
    warnings.push_back("VTKHDF lacks a grid: " + why.message);
  for (const std::string &warning : warnings) {
    std::string line = "in " + quote(step.service->key.name) + ", " + warning;
    warnOnce(line, line);
  }
  return {};
}

Status writeContents(hid_t file, const std::string &run,
                     const ServiceStep &step, const FeatureSet &features,
                     const std::vector<AssembledField> &fields,
                     const Attributes &attributes, StepData &data) {
  for (const std::string &name : unusedCodecs(*step.service, fields)) {
    std::string line = "the 'compression' of " + quote(step.service->key.name) +
                       " names " + quote(name) + ", which is no field of it";
    warnOnce(line, line);
  }
  writeAttribute(file, "step", step.step);
  writeAttribute(file, "complete", int64_t{step.missingRanks.empty()});
  Handle group = makeGroup(file, "ds");
  for (const AssembledField &field : fields)
    if (Status written = data.writeField(file, field); !written)
      return written;
  writeAttributes(file, attributes, fields, [&](const StoredField *field) {
    return !field || !data.isLink(*field);
  });

  writeAttribute(group, "format", stepFileFormatVersion);
  writeAttribute(group, "run", run);
  writeAttribute(group, "version", int64_t{step.service->key.version});
  writeAttribute(group, "placement", step.placement);
  data.writeBlockTable(group);
  if (!step.missingRanks.empty())
    writeDataset(group, "missing_ranks", H5T_STD_I32LE,
                 {step.missingRanks.size()}, step.missingRanks.data());
  writePatchTables(
      group, "grids", [](auto &field) { return field.kind == FieldKind::Grid; },
      fields, data);
  writePatchTables(
      group, "arrays",
      [](auto &field) { return field.kind == FieldKind::Array; }, fields, data);
  // With no groups, /ds/blocks says where each rank's records are.
  if (std::ranges::any_of(fields, isInGroup)) {
    writePatchTables(group, "records", isInGroup, fields, data);
    writePatchTables(
        group, "ungrouped_records",
        [](auto &field) { return field.group == ""; }, fields, data);
  }
  listDroppedGhosts(group, fields);
  writeServiceRecord(group, *step.service);
  Handle operators = makeGroup(group, "operators");
  for (const OperatorSource &source : step.service->program.operators)
    writeOperator(operators, source, step, features);
  if (step.service->program.reduction.track)
    writeOperator(operators, {trackerName}, step, features);
  for (const AuxiliaryDataset &auxiliary : step.auxiliaries)
    writeAuxiliary(group, auxiliary);
  return {};
}

bool ServiceStep::countsRecords() const {
  return othersHaveRecords ||
         std::ranges::any_of(blocks, [&](const BlockRef &block) {
           return block->outputOf(*service)->has(FieldKind::Records);
         });
}

std::vector<hdf5::BlockRow> blockRows(const ServiceStep &step) {
  bool hasRecords = step.countsRecords();
  std::vector<hdf5::BlockRow> rows;
  int64_t offset = 0;
  for (const BlockRef &block : step.blocks) {
    const Part &part = *block->outputOf(*step.service);
    size_t grid = 0;
    while (grid < part.fields.size() && !part.setOf(grid).isGrid())
      ++grid;
    bool inCells = !hasRecords && grid < part.fields.size();
    uint64_t kept = inCells      ? part.setOf(grid).ownedCells()
                    : hasRecords ? storedRecords(part)
                                 : part.records();
    uint64_t seen = inCells ? kept : block->seen - part.recordsLeftOut;
    rows.push_back({block->rank,
                    int64_t(part.cellsSeen ? part.cellsSeen : seen),
                    int64_t(kept), offset});
    offset += int64_t(kept);
  }
  return rows;
}

void ServiceStep::add(int32_t rank, const BlockRef &block) {
  if (const Part *part = block ? block->outputOf(*service) : nullptr;
      part && part->params == params)
    blocks.push_back(block);
  else
    missingRanks.push_back(rank);
}

Expected<std::vector<AssembledField>>
ServiceStep::assembleFields(const RankAttributes &attributes) const {
  std::vector<RankPart> parts;
  for (const BlockRef &block : blocks)
    parts.push_back({block->rank, block->outputOf(*service)});
  // Kept ghosts are listed by patch, which leaves none to be passed over.
  RepeatTest mayRepeat = [&](const std::string &grid, size_t dims) {
    const std::vector<std::string> &made = attributes.changes.made;
    return (dims == 1 || !service->keepsGhosts) &&
           std::ranges::count(made, grid) == 0 &&
           mayRepeatCells(attributes.merged, grid);
  };
  Status agreed = attributes.check();
  auto fields = agreed ? assemble(parts, mayRepeat) : agreed.error();
  if (!fields)
    return Error{"in step " + std::to_string(step) + ", " +
                 fields.error().message};
  for (AssembledField &field : *fields)
    for (const auto &[part, column, rank] : field.shares)
      if (const Domain &set = part->setOf(column);
          service->keepsGhosts && !field.mayRepeat
              ? set.ghosts == Ghosts::Dropped
              : set.wasPutWithGhosts())
        field.ghosts = StoredGhosts::Dropped;
  if (!service->keepsGhosts)
    return fields;
  Expected<std::vector<AssembledField>> ghosts =
      assembleGhosts(parts, mayRepeat);
  if (!ghosts)
    return ghosts;
  std::ranges::move(*ghosts, std::back_inserter(*fields));
  return fields;
}

std::string ServiceStep::lacksGroup() const {
  std::string message;
  for (const BlockRef &block : blocks) {
    const Part &part = *block->outputOf(*service);
    if (part.lacksGroup.empty() &&
        (block->inputBytes > 0 || !part.fields.empty()))
      return "";
    message = message.empty() ? part.lacksGroup : message;
  }
  return message;
}

note::Published ServiceStep::summary() const {
  note::Published total{service->key, step, missingRanks.empty()};
  for (const hdf5::BlockRow &row : blockRows(*this)) {
    total.seen += row.seen;
    total.kept += row.kept;
  }
  for (const BlockRef &block : blocks) {
    const Part &part = *block->outputOf(*service);

    total.inputBytes += block->inputBytes;
    ++total.blocks;
    total.blocksInTap += !part.isRaw() && part.maker != Maker::Elsewhere;
    total.blocksSpecialized += part.maker == Maker::TapSpecialized;
  }
  return total;
}

Status writeWhole(const Draft &draft, const Path &path, const std::string &run,
                  const ServiceStep &step, const FeatureSet &features,
                  const std::vector<AssembledField> &fields,
                  const Attributes &attributes) {
  auto write = [&](hid_t file) {
    WholeStep data(step);
    Status written =
        writeContents(file, run, step, features, fields, attributes, data);
    return written && step.service->alsoVtkHdf
               ? addVtkHdf(file, step, fields, attributes)
               : written;
  };
  Status published = draft.publish(draft.create(write));
  // From the start, since there is no telling what a failed write has left.
  if (!published && checkReplaceable(path))
    published = draft.publish(draft.create(write));
  return published;
}

} // namespace ds
