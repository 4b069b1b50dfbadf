#include "runtime/read/Step.h"

#include "runtime/store/Compression.h"
#include "runtime/store/Holes.h"
#include "runtime/store/Tiling.h"
#include "runtime/store/series/Series.h"
#include "runtime/store/series/SeriesReader.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <cstring>
#include <sys/stat.h>

namespace ds::reading {
namespace {

constexpr uint64_t pieceBytes = 4 << 20;

/// Absent if the step is not there, and 0 if it is in a series.
std::optional<ino_t> identify(const Path &path, int64_t number) {
  struct stat status{};
  if (stat(path.c_str(), &status) == 0)
    return status.st_ino;
  Error failure = systemError("read", path);
  // A link to a file that has been purged is damage, and no retirement.
  if (errno != ENOENT ||
      (lstat(path.c_str(), &status) == 0 && S_ISLNK(status.st_mode)))
    throw Refusal{DS_ERR_IO, failure.message};
  if (holderOf(path) == path)
    return std::nullopt;
  Expected<SeriesReader> series = SeriesReader::open(holderOf(path));
  if (!series)
    throw Refusal{DS_ERR_IO, series.error().message};
  return series->stepAt(series->rowsBefore(number)) == number
             ? std::optional<ino_t>(0)
             : std::nullopt;
}

void checkType(const std::string &name, ScalarType stored, ScalarType wanted) {
  if (wanted != stored &&
      (wanted == ScalarType::Char || stored == ScalarType::Char ||
       !widens(stored, wanted)))
    refuse(quote(name) + " is stored as " + nameOf(stored) + ", and " +
           nameOf(wanted) + " does not hold all values of that");
}

/// In place; `values` has room for the result.
void widen(Bytes &values, uint64_t count, ScalarType from, ScalarType to) {
  if (from == to || count == 0)
    return;
  Hdf5Turn turn;
  if (H5Tconvert(hdf5::typeFor(from), hdf5::typeFor(to), count, values.data(),
                 nullptr, H5P_DEFAULT) < 0)
    throw Refusal{DS_ERR_SYSTEM, hdf5::takeFailure().value_or("")};
}

ds_field publicField(const InputField &stored) {
  static_assert(DS_ARRAY == int(FieldKind::Array) &&
                DS_GRID == int(FieldKind::Grid));
  ds_field field{.name = stored.field.name.c_str(),
                 .kind = ds_kind(stored.kind),
                 .type = ds_type(stored.field.type),
                 .components = stored.field.components,
                 .dims = int(stored.shape.size()),
                 .patches = stored.patches.size(),
                 .cut_dims = int(stored.cut.size())};
  if (std::max(field.dims, field.cut_dims) > DS_MAX_DIMS)
    throw Refusal{DS_ERR_IO, quote(field.name) + " has more than " +
                                 plural(DS_MAX_DIMS, "dimension")};
  std::ranges::copy(stored.shape, field.shape);
  std::ranges::transform(stored.cut, field.cut, [](const CutAxis &axis) {
    return ds_cut{axis.start, axis.step, axis.count, axis.dropped};
  });
  return field;
}

/// Where `name` is among a step's fields or attributes.
template <class Named>
size_t indexOf(const std::vector<Named> &all, std::string_view name,
               const char *kind, const Path &path) {
  for (size_t i = 0; i < all.size(); ++i)
    if (name == all[i].name)
      return i;
  std::vector<std::string> names;
  for (const Named &each : all)
    names.emplace_back(each.name);
  throw Refusal{DS_ERR_NOT_FOUND, quote(path.native()) + " has no " + kind +
                                      " " + quote(name) +
                                      didYouMean(name, names)};
}

} // namespace

std::unique_ptr<Step> Step::open(const Path &path, int64_t number) {
  Hdf5Turn turn;
  // HDF5 forgets its filters if the program closes it.
  hdf5::registerZstandard();
  // The file is opened twice, and may be retired or completed in between.
  while (std::optional<ino_t> before = identify(path, number)) {
    Expected<InputFile> described = InputFile::open(path);
    std::unique_ptr<Step> step(
        described ? new Step(std::move(*described), number) : nullptr);
    Expected<StepReader> reader =
        step ? StepReader::open(step->file) : described.error();
    if (identify(path, number) != before)
      continue;
    if (!reader)
      throw Refusal{DS_ERR_IO, reader.error().message};
    step->reader = std::move(*reader);
    return step;
  }
  return nullptr;
}

std::unique_ptr<Step> Step::inMemory(InputFile described, hdf5::Handle image) {
  int64_t number = described.step.value_or(0);
  std::unique_ptr<Step> step(new Step(std::move(described), number));
  step->image = std::move(image);
  step->reader = *StepReader::open(step->file);
  return step;
}

Step::Step(InputFile described, int64_t number)
    : file(std::move(described)), holder(holderOf(file.path)),
      values(file.attributes.all()) {
  for (const Attribute &each : values)
    attributes.push_back({each.name.c_str(), ds_type(each.type), each.count()});
  summary = {.number = number,
             .path = holder.c_str(),
             .complete = file.complete,
             .ranks = int(file.blocks.size() + file.missingRanks.size()),
             .records = file.records(),
             .field_count = file.fields.size(),
             .attr_count = attributes.size(),
             .attrs = attributes.data()};
  for (const InputField &each : file.fields)
    fields.push_back(publicField(each));
  summary.fields = fields.data();
}

Step::~Step() {
  Hdf5Turn turn;
  reader.reset();
  file.elements = nullptr;
  image = hdf5::Handle();
}

const InputField &Step::field(const char *name) const {
  return file
      .fields[indexOf(fields, &required(name, "name"), "field", file.path)];
}

const ds_field &Step::describe(const InputField &field) const {
  return fields[&field - file.fields.data()];
}

std::vector<Item> Step::features() const {
  Hdf5Turn turn;
  hdf5::beginWork();
  std::vector<Item> items =
      readOperatorItems(image.valid() ? hid_t(image) : reader->handle());
  if (std::optional<std::string> failure = hdf5::takeFailure())
    throw Refusal{DS_ERR_IO, hdf5::unreadable(holder, *failure).message};
  std::erase_if(
      items, [](const Item &item) { return item.role != Item::Role::Feature; });
  return items;
}

void Step::readPacked(const InputField &field, const Patch &box,
                      std::byte *to) {
  Hdf5Turn turn;
  // Each open dataset keeps a cache of chunks, and a step may have hundreds.
  if (std::exchange(lastRead, &field) != &field)
    reader->dropCaches();
  if (Status read = reader->read(field, box, to); !read)
    throw Refusal{DS_ERR_IO, read.error().message};
}

void Step::forEachPiece(
    const InputField &field, ScalarType type, const Patch &box,
    const std::function<void(const Patch &, const std::byte *)> &visit) {
  if (ownedCells(box) == 0)
    return;
  uint64_t cellBytes = sizeOf(type) * field.field.components;
  Tiling tiling = Tiling::inRuns(shapeOf(box), pieceBytes / cellBytes);
  Bytes buffer;
  for (uint64_t number = 0; number < tiling.count(); ++number) {
    Patch piece = tiling.tile(number);
    for (size_t d = 0; d < box.size(); ++d)
      piece[d].offset += box[d].offset;
    buffer.resize(ownedCells(piece) * cellBytes);
    readPacked(field, piece, buffer.data());
    if (hasUnmarkedHole(field, piece)) {
      Hdf5Turn turn;
      buffer.resize(ownedCells(piece) * field.field.recordBytes());
      buffer = widenCells(field, piece, buffer, type);
    } else {
      widen(buffer, buffer.size() / sizeOf(type), field.field.type, type);
    }
    visit(piece, buffer.data());
  }
}

void Step::readRange(const InputField &field, ScalarType type, std::byte *to,
                     uint64_t first, uint64_t count, uint64_t strideBytes) {
  uint64_t recordBytes = sizeOf(type) * field.field.components;
  Patch range = {{int64_t(first), int64_t(count)}};
  if (strideBytes == recordBytes)
    return readBox(field, type, to, range);
  checkType(field.field.name, field.field.type, type);
  forEachPiece(
      field, type, range, [&](const Patch &piece, const std::byte *records) {
        std::byte *start = to + (piece[0].offset - first) * strideBytes;
        for (int64_t i = 0; i < piece[0].count; ++i)
          std::memcpy(start + i * strideBytes, records + i * recordBytes,
                      recordBytes);
      });
}

void Step::readBox(const InputField &field, ScalarType type, std::byte *to,
                   const Patch &box) {
  checkType(field.field.name, field.field.type, type);
  if (type == field.field.type && hasUnmarkedHole(field, box))
    refuse(unmarkedHole(field, "read them as a wider type, or read only the "
                               "boxes that ds_locate_patch gives")
               .message);
  if (type == field.field.type && ownedCells(box) == cellsInMemory(box))
    return readPacked(field, box, to);
  forEachPiece(field, type, box,
               [&](const Patch &piece, const std::byte *cells) {
                 copyBox(piece, sizeOf(type) * field.field.components, piece,
                         cells, box, to);
               });
}

void Step::readAttribute(const char *name, ScalarType type, std::byte *to,
                         uint64_t count) const {
  const Attribute *found = file.attributes.find(&required(name, "name"));
  const Attribute &stored =
      found ? *found
            : values[indexOf(attributes, name, "attribute", file.path)];
  checkType(stored.name, stored.type, type);
  if (type == ScalarType::Char ? count < stored.count()
                               : count != stored.count())
    refuse("the attribute " + quote(name) + " has " +
           plural(stored.count(), "value") + ", not " + std::to_string(count));
  Bytes value = stored.value;
  value.resize(count * sizeOf(type));
  widen(value, count, stored.type, type);
  std::ranges::copy(value, to);
}

} // namespace ds::reading
