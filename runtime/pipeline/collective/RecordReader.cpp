#include "runtime/pipeline/collective/RecordReader.h"

#include "runtime/store/Checksums.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <charconv>
#include <fcntl.h>

namespace ds {
namespace {

constexpr uint64_t tileBytes = 256 << 10;

/// Splits "v[2]".
std::optional<uint32_t> takeComponent(std::string &name) {
  size_t bracket = name.rfind('[');
  if (bracket == std::string::npos || name.back() != ']')
    return std::nullopt;
  uint32_t component = 0;
  auto [end, problem] =
      std::from_chars(&name[bracket + 1], &name.back(), component);
  if (problem != std::errc() || end != &name.back())
    return std::nullopt;
  name.resize(bracket);
  return component;
}

} // namespace

Expected<RecordReader> RecordReader::open(const InputFile &file) {
  Expected<StepReader> reader = StepReader::open(file);
  if (!reader)
    return reader.error();
  RecordReader records;
  records.description = &file;
  records.reader = *reader;
  for (const InputField &field : file.fields)
    if (field.kind == FieldKind::Records)
      records.columns.push_back({&field});
  std::ranges::sort(records.columns, {}, [](const Column &column) {
    return column.field->field.name;
  });
  for (const Column &column : records.columns) {
    records.recordFields.push_back(column.field->field);
    records.count = column.field->shape[0];
  }
  records.mapPlainColumns();
  return records;
}

/// Whatever goes wrong here leaves the reading to HDF5.
void RecordReader::mapPlainColumns() {
  FileDescriptor descriptor(::open(file().path.c_str(), O_RDONLY | O_CLOEXEC));
  Expected<uint64_t> sizeBytes = fileSize(descriptor.get());
  Expected<Mapping> mapped =
      sizeBytes ? mapFile(descriptor.get(), 0, *sizeBytes, /*writable=*/false)
                : sizeBytes.error();
  Expected<hdf5::Handle> handle = hdf5::openFile(file().path);
  if (!mapped || !handle)
    return;
  mapping = *mapped;
  ByteSpan whole(mapping.get(), *sizeBytes);
  sweeper = std::make_shared<PageSweeper>(whole);
  for (Column &column : columns) {
    const Field &field = column.field->field;
    hdf5::Handle dataset(
        H5Dopen2(*handle, column.field->dataset.c_str(), H5P_DEFAULT));
    uint64_t offset = H5Dget_offset(dataset);
    if (offset <= whole.size() &&
        count <= (whole.size() - offset) / field.recordBytes() &&
        H5Tequal(hdf5::Handle(H5Dget_type(dataset)),
                 hdf5::typeFor(field.type)) > 0)
      if (Expected<StoredChecksums *> checksums =
              reader.checksumsOf(*column.field)) {
        column.plain = whole.subspan(offset, count * field.recordBytes());
        column.checksums = *checksums;
        column.isChecked.resize(*checksums ? (*checksums)->layout().tiles()
                                           : 0);
      }
  }
}

uint64_t RecordReader::check(Column &column, Stretch records) {
  const ChecksumLayout &layout = column.checksums->layout();
  uint64_t next = records.first;
  while (next < records.end && firstFailure) {
    auto [tile, cells] = layout.tileAt(int64_t(next));
    next = cells.end();
    if (column.isChecked[tile])
      continue;
    column.isChecked[tile] = true;
    if (Status sound = column.checksums->check(
            tile,
            checksum(column.plain.subspan(cells.offset * layout.cellBytes(),
                                          cells.count * layout.cellBytes())));
        !sound)
      firstFailure = hdf5::unreadable(file().path, sound.error().message);
  }
  return next;
}

uint64_t RecordReader::tileLength() const {
  uint64_t recordBytes = sizeof(double);
  for (const Field &field : recordFields)
    recordBytes += field.recordBytes();
  return std::max<uint64_t>(tileBytes / recordBytes, 1);
}

Expected<std::vector<Key>>
RecordReader::findKeys(const std::string &name) const {
  std::vector<Key> keys;
  if (file().fields.empty())
    return keys;
  std::string fieldName = name;
  std::optional<uint32_t> component =
      file().find(name) ? std::nullopt : takeComponent(fieldName);
  auto field = std::ranges::find(recordFields, fieldName, &Field::name);
  if (field == recordFields.end()) {
    if (file().find(fieldName))
      return Error{quote(fieldName) + " is a grid or an array, not records"};
    return Error{
        "the input has no field " + quote(fieldName) +
        didYouMean(fieldName, transformed(recordFields, &Field::name))};
  }
  if (component >= field->components)
    return Error{"there is no " + quote(name) + ": the input has " +
                 quote(describe(*field))};
  for (uint32_t each = 0; each < field->components; ++each)
    if (component.value_or(each) == each)
      keys.push_back({size_t(field - recordFields.begin()), each});
  return keys;
}

Expected<std::vector<Key>>
RecordReader::findSingleKeys(const std::vector<std::string> &names) const {
  std::vector<Key> keys;
  for (const std::string &name : names) {
    Expected<std::vector<Key>> found = findKeys(name);
    if (!found)
      return found;
    if (found->size() > 1)
      return Error{quote(name) + " has " + plural(found->size(), "component") +
                   ": name one, as in " + quote(name + "[0]")};
    keys.insert(keys.end(), found->begin(), found->end());
  }
  return keys;
}

std::string RecordReader::nameOf(Key key) const {
  const Field &field = recordFields[key.field];
  return field.components == 1
             ? field.name
             : field.name + "[" + std::to_string(key.component) + "]";
}

/// With `wanted`, only those among the records need be right.
ByteSpan RecordReader::read(size_t field, Stretch records,
                            std::span<const uint64_t> wanted) {
  Column &column = columns[field];
  uint64_t recordBytes = recordFields[field].recordBytes(),
           sizeBytes = records.size() * recordBytes;
  if (column.checksums && (wanted.empty() || wanted.size() == records.size()))
    check(column, records);
  else if (column.checksums)
    for (auto next = wanted.begin(); next != wanted.end() && firstFailure;)
      next = std::lower_bound(next, wanted.end(),
                              check(column, {*next, *next + 1}));
  if (!column.plain.empty() && firstFailure) {
    sweeper->noteRead(sizeBytes);
    return column.plain.subspan(records.first * recordBytes, sizeBytes);
  }
  if (records.first != column.loaded.first ||
      records.end != column.loaded.end) {
    column.loaded = records;
    column.tile.resize(sizeBytes);
    if (firstFailure)
      firstFailure = reader.read(
          *column.field, {{int64_t(records.first), int64_t(records.size())}},
          column.tile.data());
    if (!firstFailure)
      std::ranges::fill(column.tile, std::byte());
  }
  return column.tile;
}

ByteSpan RecordReader::gather(size_t field, std::span<const uint64_t> records) {
  ByteSpan around = read(field, {records.front(), records.back() + 1}, records);
  uint64_t recordBytes = recordFields[field].recordBytes();
  if (around.size() == records.size() * recordBytes)
    return around;
  Bytes &gathered = columns[field].gathered;
  gathered.resize(records.size() * recordBytes);
  for (size_t i = 0; i < records.size(); ++i)
    std::memcpy(&gathered[i * recordBytes],
                &around[(records[i] - records.front()) * recordBytes],
                recordBytes);
  return gathered;
}

void RecordReader::readAsDoubles(Key key, Stretch records,
                                 std::vector<double> &to) {
  const Field &field = recordFields[key.field];
  to.resize(records.size());
  widenComponent(field, key.component, read(key.field, records), to);
}

} // namespace ds
