#include "runtime/store/StepFile.h"

#include "runtime/format/Text.h"
#include "runtime/store/Compression.h"
#include "runtime/store/InputFile.h"

#include <algorithm>
#include <unistd.h>

namespace ds {
namespace {

using hdf5::Handle;

/// Without times in it, a file's bytes depend on its contents alone.
Handle timeless(hid_t propertyClass) {
  Handle properties(H5Pcreate(propertyClass));
  H5Pset_obj_track_times(properties, false);
  return properties;
}

Handle makeGroup(hid_t parent, const std::string &name) {
  return Handle(H5Gcreate2(parent, name.c_str(), H5P_DEFAULT,
                           timeless(H5P_GROUP_CREATE), H5P_DEFAULT));
}

Handle makeDataset(hid_t parent, const std::string &name, hid_t type,
                   const std::vector<uint64_t> &shape,
                   const Handle &properties = timeless(H5P_DATASET_CREATE)) {
  H5Pset_fill_time(properties, H5D_FILL_TIME_NEVER);
  return Handle(H5Dcreate2(parent, name.c_str(), type, hdf5::spaceFor(shape),
                           H5P_DEFAULT, properties, H5P_DEFAULT));
}

void writeDataset(hid_t parent, const std::string &name, hid_t type,
                  const std::vector<uint64_t> &shape, const void *data) {
  Handle dataset = makeDataset(parent, name, type, shape);
  if (std::ranges::count(shape, 0) == 0)
    H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, data);
}

void writeAttribute(hid_t owner, Attribute attribute) {
  bool isText = attribute.type == ScalarType::Char;
  // HDF5 has no string of length 0.
  if (isText && attribute.value.empty())
    attribute.value.resize(1);
  Handle type = isText ? hdf5::stringType(attribute.value.size())
                       : hdf5::typeFor(attribute.type);
  std::vector<uint64_t> shape;
  if (!isText && attribute.count() != 1)
    shape = {attribute.count()};
  Handle stored(H5Acreate2(owner, attribute.name.c_str(), type,
                           hdf5::spaceFor(shape), H5P_DEFAULT, H5P_DEFAULT));
  if (!attribute.value.empty())
    H5Awrite(stored, type, attribute.value.data());
}

void writeAttribute(hid_t owner, const std::string &name, int64_t value) {
  writeAttribute(owner,
                 {name, ScalarType::I64, copyBytes(&value, sizeof(value))});
}

void writeAttribute(hid_t owner, const std::string &name,
                    const std::string &text) {
  writeAttribute(owner,
                 {name, ScalarType::Char, copyBytes(text.data(), text.size())});
}

/// Ranks may put their fields in any order, and a rank with no records may put
/// anything or nothing.
Status checkRanksAgree(const ServiceStep &step) {
  for (const BlockRef &block : step.blocks) {
    const Part &part = *block->outputOf(*step.service);
    if (part.count > 0 &&
        !std::ranges::is_permutation(part.fields, step.fields()))
      return Error{"ranks disagree on the fields: rank " +
                   std::to_string(block->rank) + " has " +
                   describe(part.fields) + ", but a lower rank has " +
                   describe(step.fields())};
  }
  return {};
}

Status writeField(hid_t file, const ServiceStep &step, const Field &field) {
  std::vector<ByteSpan> pieces;
  for (const BlockRef &block : step.blocks)
    if (const Part &part = *block->outputOf(*step.service); part.count > 0) {
      size_t column =
          std::ranges::find(part.fields, field) - part.fields.begin();
      pieces.emplace_back(part.columns[column], part.columnBytes(column));
    }
  uint64_t total = step.summary().kept;
  hdf5::CompressedWriter compressed(field, total, step.service->compression);
  Handle type = hdf5::typeFor(field.type);
  Handle properties = timeless(H5P_DATASET_CREATE);
  if (compressed.applies())
    compressed.describe(properties);
  Handle dataset = makeDataset(file, field.name, type,
                               recordShape(field, total), properties);
  if (compressed.applies())
    return compressed.write(dataset, pieces);

  uint64_t first = 0;
  for (ByteSpan piece : pieces) {
    uint64_t count = piece.size() / field.recordBytes();
    H5Dwrite(dataset, type, hdf5::spaceFor(recordShape(field, count)),
             hdf5::selectRows(dataset, first, count), H5P_DEFAULT,
             piece.data());
    first += count;
  }
  return {};
}

void writeBlockTable(hid_t group, const ServiceStep &step) {
  std::vector<hdf5::BlockRow> rows;
  int64_t offset = 0;
  for (const BlockRef &block : step.blocks) {
    auto kept = static_cast<int64_t>(block->outputOf(*step.service)->count);
    rows.push_back(
        {block->rank, static_cast<int64_t>(block->seen), kept, offset});
    offset += kept;
  }
  writeDataset(group, "blocks", hdf5::blockRowType(), {rows.size()},
               rows.data());
  if (!step.missingRanks.empty())
    writeDataset(group, "missing_ranks", H5T_STD_I32LE,
                 {step.missingRanks.size()}, step.missingRanks.data());
}

void writeOperator(hid_t operators, const OperatorSource &source,
                   const ParamSet &params, const FeatureSet &features) {
  Handle group = makeGroup(operators, source.name);
  const std::string &text = source.file.text;
  writeDataset(group, "source",
               hdf5::stringType(std::max<size_t>(text.size(), 1)), {},
               text.c_str());
  Handle paramGroup = makeGroup(group, "params");
  for (const Param &param : params)
    if (param.op == source.name)
      writeDataset(paramGroup, param.name, hdf5::typeFor(param.type),
                   param.shape, param.value.data());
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

Status writeContents(hid_t file, const std::string &run,
                     const ServiceStep &step, const FeatureSet &features,
                     const std::vector<Field> &fields) {
  writeAttribute(file, "step", step.step);
  writeAttribute(file, "complete", int64_t{step.missingRanks.empty()});
  for (const Attribute &attribute : step.attributes())
    writeAttribute(file, attribute);
  for (const Field &field : fields)
    if (Status written = writeField(file, step, field); !written)
      return written;

  Handle group = makeGroup(file, "ds");
  writeAttribute(group, "format", stepFileFormatVersion);
  writeAttribute(group, "run", run);
  writeAttribute(group, "version", int64_t{step.service->key.version});
  writeBlockTable(group, step);
  Handle operators = makeGroup(group, "operators");
  for (const OperatorSource &source : step.service->program.operators)
    writeOperator(operators, source, step.params, features);
  return {};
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

const std::vector<Field> &ServiceStep::fields() const {
  static const std::vector<Field> none;
  const std::vector<Field> *fullest = &none;
  for (const BlockRef &block : blocks) {
    const Part &part = *block->outputOf(*service);
    if (part.count > 0)
      return part.fields;
    if (part.fields.size() > fullest->size())
      fullest = &part.fields;
  }
  return *fullest;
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
  for (const BlockRef &block : blocks) {
    const Part &part = *block->outputOf(*service);
    total.seen += block->seen;
    total.kept += part.count;
    total.inputBytes += block->inputBytes;
    total.storedBytes += part.sizeBytes();
    ++total.blocks;
    total.blocksInTap += !part.isRaw() && part.maker != Maker::Elsewhere;
    total.blocksSpecialized += part.maker == Maker::TapSpecialized;
  }
  return total;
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
                     const std::vector<Field> &fields) {
  Path path = output.stepFile(step.service->key.name, step.step);
  for (const Status &ready : {checkRanksAgree(step), checkReplaceable(path)})
    if (!ready)
      return ready;
  bool newFolder = access(path.parent_path().c_str(), F_OK) != 0;
  if (Status made = makeFolders(path.parent_path()); !made)
    return made;
  if (newFolder && step.service->sync)
    if (Status synced = syncPath(output.root); !synced)
      return synced;

  // Whoever writes here holds the folder's lock, so one name will do.
  Path draft = path.parent_path() / ".draft";
  hdf5::beginWork();
  Status written;
  if (Handle file(H5Fcreate(draft.c_str(), H5F_ACC_TRUNC,
                            timeless(H5P_FILE_CREATE), hdf5::fileAccess()));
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
