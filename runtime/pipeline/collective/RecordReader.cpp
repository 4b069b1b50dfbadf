#include "runtime/pipeline/collective/RecordReader.h"

#include "runtime/model/Paths.h"
#include "runtime/model/Reduction.h"
#include "runtime/model/Vectors.h"
#include "runtime/store/Checksums.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <cmath>
#include <fcntl.h>

namespace ds {
namespace {

constexpr uint64_t tileBytes = 256 << 10;

} // namespace

std::vector<Field> constantsOf(const InputFile &file) {
  std::vector<Field> constants;
  for (const Attribute *value : file.attributes.listed(&AttributeTable::values))
    if (std::optional<Field> field = constantField(*value);
        field && std::ranges::none_of(file.fields, [&](const InputField &each) {
          return isWithin(each.field.name, field->name);
        }))
      constants.push_back(*field);
  return constants;
}

Expected<RecordReader> RecordReader::open(const InputFile &file,
                                          const std::string &group) {
  Expected<StepReader> reader = StepReader::open(file);
  if (!reader)
    return reader.error();
  RecordReader records;
  records.description = &file;
  records.groupName = group;
  records.reader = *reader;
  for (const InputField &field : file.fields)
    if (field.group == group)
      records.columns.push_back({field.field, &field});
  std::ranges::sort(records.columns, {},
                    [](const Column &column) { return column.declared.name; });
  for (const Column &column : records.columns) {
    records.recordFields.push_back(column.declared);
    records.count = column.field->shape[0];
  }
  records.mapPlainColumns();
  for (const Field &constant : constantsOf(file))
    if (groupOf(constant.name) == group && !records.recordFields.empty())
      records.columns.push_back({constant});
  for (Column &column : records.columns) {
    Expected<Encoding> encoding =
        ds::encodingOf(file.attributes, column.declared);
    if (!encoding)
      return encoding.error();
    column.encoding = std::move(*encoding);
  }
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

std::optional<size_t>
RecordReader::findColumn(const std::string &fullName) const {
  for (size_t i = 0; i < columns.size(); ++i)
    if (columns[i].declared.name == fullName)
      return i;
  return std::nullopt;
}

std::vector<Key> RecordReader::componentsOf(const std::string &name) const {
  for (const std::string &fullName : {childOf(groupName, name), name}) {
    if (std::optional<size_t> whole = findColumn(fullName))
      return transformed(countTo(columns[*whole].declared.components),
                         [&](uint32_t each) { return Key{*whole, each}; });
    std::vector<Key> keys;
    for (const char *axis : vectorComponents)
      if (std::optional<size_t> part = findColumn(childOf(fullName, axis));
          part && columns[*part].declared.components == 1)
        keys.push_back({*part});
    if (!keys.empty())
      return keys;
  }
  return {};
}

Expected<std::vector<Key>>
RecordReader::findKeys(const std::string &name) const {
  std::vector<Key> keys = componentsOf(name);
  std::string fieldName = name;
  std::optional<uint32_t> component =
      keys.empty() ? takeComponent(fieldName) : std::nullopt;
  if (component)
    keys = componentsOf(fieldName);
  if (keys.empty() && !file().fields.empty()) {
    for (const std::string &each : {childOf(groupName, fieldName), fieldName})
      if (const InputField *other = file().find(each); other && !other->group)
        return Error{quote(each) + " is a grid or an array, not records"};
    size_t prefix = isWithin(fieldName, groupName) ? 0 : groupName.size() + 1;
    return Error{"the input has no field " + quote(fieldName) +
                 didYouMean(fieldName, transformed(columns, [&](auto &column) {
                              return column.declared.name.substr(prefix);
                            }))};
  }
  if (component && !keys.empty()) {
    if (*component >= keys.size())
      return Error{"there is no " + quote(name) + ": the input has " +
                   quote(describe(Field{fieldName, fieldOf(keys[0]).type,
                                        uint32_t(keys.size())}))};
    keys = {keys[*component]};
  }
  for (Key key : keys)
    if (const std::string &addend = encodingOf(key).addend;
        !addend.empty() && !findColumn(addend))
      return Error{"the true " + quote(nameOf(key)) + " needs " +
                   quote(addend) + ", which the input lacks"};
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
  const Field &field = fieldOf(key);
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

template <class Real>
void RecordReader::decode(Key key, const std::function<ByteSpan(size_t)> &fetch,
                          std::vector<Real> &to) {
  const Field &field = fieldOf(key);
  const Encoding &encoding = encodingOf(key);
  bool isConstant = !columns[key.field].field;
  ByteSpan stored =
      isConstant ? ByteSpan(file().attributes.find(field.name, "value")->value)
                 : fetch(key.field);
  size_t length = to.size();
  to.resize(isConstant ? 1 : length);
  decodeComponent(field, encoding, key.component, stored, to);
  if (isConstant)
    to.assign(length, Real(to[0]));
  if (std::optional<size_t> addend = encoding.addend.empty()
                                         ? std::nullopt
                                         : findColumn(encoding.addend)) {
    std::vector<double> more(length);
    decode({*addend}, fetch, more);
    for (size_t i = 0; i < length; ++i)
      to[i] = double(to[i]) + more[i];
  }
}

template void RecordReader::decode(Key, const std::function<ByteSpan(size_t)> &,
                                   std::vector<double> &);
template void RecordReader::decode(Key, const std::function<ByteSpan(size_t)> &,
                                   std::vector<long double> &);

} // namespace ds
