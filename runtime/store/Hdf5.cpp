#include "runtime/store/Hdf5.h"

#include "runtime/store/Compression.h"
#include "runtime/store/Tiling.h"
#include "runtime/support/Checksum.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <unistd.h>

namespace ds::hdf5 {
namespace {

/// A compact dataset is a message in its header, and none has 64 KiB.
constexpr uint64_t maxCompactBytes = 60'000;
constexpr uint64_t sealPieceBytes = 1 << 20;
constexpr const char *sealName = "checksum";

thread_local std::optional<std::string> firstFailure;

/// HDF5 buries the system's words in a line of addresses and times.
std::string causeIn(const std::string &description) {
  const std::string marker = "error message = '";
  size_t start = description.find(marker);
  if (start == std::string::npos)
    return description;
  start += marker.size();
  return description.substr(start, description.find('\'', start) - start);
}

herr_t noteFailure(hid_t stack, void *) {
  auto innermost = [](unsigned, const H5E_error2_t *error, void *) -> herr_t {
    if (!firstFailure)
      firstFailure = causeIn(error->desc ? error->desc : "an error in HDF5");
    return 0;
  };
  return H5Ewalk2(stack, H5E_WALK_UPWARD, innermost, nullptr);
}

template <class Info>
herr_t collectName(hid_t, const char *name, const Info *, void *names) {
  static_cast<std::vector<std::string> *>(names)->emplace_back(name);
  return 0;
}

Handle halfType() {
  Handle type(H5Tcopy(H5T_IEEE_F32LE));
  H5Tset_fields(type, 15, 10, 5, 0, 10);
  H5Tset_size(type, 2);
  H5Tset_ebias(type, 15);
  return type;
}

uint64_t checksumOf(hid_t dataset) {
  Handle type(H5Dget_type(dataset));
  uint64_t elementBytes = std::max<size_t>(H5Tget_size(type), 1);
  std::vector<uint64_t> shape = shapeOf(Handle(H5Dget_space(dataset)));
  Bytes piece(elementBytes);
  if (shape.empty()) {
    H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, piece.data());
    return checksum(piece);
  }
  RunningChecksum sum;
  Tiling tiling = Tiling::inRuns({shape.begin(), shape.end()},
                                 sealPieceBytes / elementBytes);
  for (uint64_t number = 0; number < tiling.count(); ++number) {
    Patch box = tiling.tile(number);
    piece.resize(ownedCells(box) * elementBytes);
    readBox(dataset, type, box, piece.data());
    sum.add(piece);
  }
  return sum.value();
}

void writeSeal(hid_t dataset, uint64_t sum) {
  writeAttribute(dataset,
                 {sealName, ScalarType::U64, copyBytes(&sum, sizeof(sum))});
}

} // namespace

Handle::~Handle() {
  if (valid())
    H5Idec_ref(id);
}

void beginWork() {
  // After a failed close, HDF5's own exit handler crashes on what is left.
  [[maybe_unused]] static bool once =
      (H5dont_atexit(), registerZstandard(), true);
  H5Eset_auto2(H5E_DEFAULT, noteFailure, nullptr);
  firstFailure.reset();
}

std::optional<std::string> takeFailure() {
  return std::exchange(firstFailure, std::nullopt);
}

void addFailure(std::string cause) {
  if (!firstFailure)
    firstFailure = std::move(cause);
}

Handle fileAccess() {
  Handle access(H5Pcreate(H5P_FILE_ACCESS));
  H5Pset_file_locking(access, /*use_file_locking=*/false,
                      /*ignore_when_disabled=*/true);
  return access;
}

Handle checksummedAccess() {
  Handle access = fileAccess();
  H5Pset_libver_bounds(access, H5F_LIBVER_V18, H5F_LIBVER_V110);
  // Large datasets are read faster from the start of a cache line.
  H5Pset_alignment(access, /*threshold=*/maxCompactBytes, /*alignment=*/64);
  return access;
}

Error unreadable(const Path &path, const std::string &why) {
  return {"cannot read " + quote(path.native()) + ": " + why};
}

namespace {

/// HDF5 takes two of one name for the same file.
std::string nameInMemory() {
  static uint64_t made = 0;
  return "/dev/null/step-" + std::to_string(++made);
}

Handle accessInMemory() {
  constexpr size_t growthBytes = 64 << 10;
  Handle access = checksummedAccess();
  H5Pset_fapl_core(access, growthBytes, /*backing_store=*/false);
  return access;
}

} // namespace

Handle makeFileInMemory() {
  return Handle(H5Fcreate(nameInMemory().c_str(), H5F_ACC_TRUNC,
                          timeless(H5P_FILE_CREATE), accessInMemory()));
}

/// H5Fget_file_image() changes a flag in the superblock, and in HDF5 1.10 not
/// its checksum. So this takes the driver's own memory.
Bytes imageOf(hid_t file) {
  void *memory = nullptr;
  if (H5Fflush(file, H5F_SCOPE_LOCAL) < 0 ||
      H5Fget_vfd_handle(file, H5P_DEFAULT, &memory) < 0)
    return {};
  return copyBytes(*static_cast<std::byte **>(memory),
                   std::max<ssize_t>(H5Fget_file_image(file, nullptr, 0), 0));
}

Handle openImage(ByteSpan image) {
  Handle access = accessInMemory();
  H5Pset_file_image(access, const_cast<std::byte *>(image.data()),
                    image.size());
  return Handle(H5Fopen(nameInMemory().c_str(), H5F_ACC_RDONLY, access));
}

Expected<Handle> openFile(const Path &path) {
  beginWork();
  if (access(path.c_str(), R_OK) != 0)
    return systemError("read", path);
  Handle file(H5Fopen(path.c_str(), H5F_ACC_RDONLY, fileAccess()));
  if (!file.valid())
    return unreadable(path, "it is not a whole HDF5 file (" +
                                takeFailure().value_or("") + ")");
  return file;
}

bool exists(hid_t file, const std::string &path) {
  size_t slash = path.rfind('/');
  if (std::string parent = path.substr(0, slash);
      !parent.empty() &&
      (!exists(file, parent) ||
       H5Iget_type(Handle(H5Oopen(file, parent.c_str(), H5P_DEFAULT))) !=
           H5I_GROUP))
    return false;
  return H5Lexists(file, path.c_str(), H5P_DEFAULT) > 0 &&
         H5Oexists_by_name(file, path.c_str(), H5P_DEFAULT) > 0;
}

std::vector<std::string> listLinks(hid_t file, const std::string &group) {
  std::vector<std::string> names;
  H5Literate_by_name(file, group.c_str(), H5_INDEX_NAME, H5_ITER_INC, nullptr,
                     collectName, &names, H5P_DEFAULT);
  return names;
}

std::vector<std::string> listAttributes(hid_t owner) {
  std::vector<std::string> names;
  H5Aiterate2(owner, H5_INDEX_NAME, H5_ITER_INC, nullptr, collectName, &names);
  return names;
}

Handle timeless(hid_t propertyClass) {
  Handle properties(H5Pcreate(propertyClass));
  H5Pset_obj_track_times(properties, false);
  // Outside its owner's header, a large attribute would have no checksum.
  H5Pset_attr_phase_change(properties, UINT16_MAX, 0);
  return properties;
}

Handle makeGroup(hid_t parent, const std::string &name) {
  return Handle(H5Gcreate2(parent, name.c_str(), H5P_DEFAULT,
                           timeless(H5P_GROUP_CREATE), H5P_DEFAULT));
}

void makeParents(hid_t parent, const std::string &path) {
  for (size_t slash = path.find('/'); slash != std::string::npos;
       slash = path.find('/', slash + 1))
    if (std::string group = path.substr(0, slash);
        H5Lexists(parent, group.c_str(), H5P_DEFAULT) <= 0)
      makeGroup(parent, group);
}

void writeDataset(hid_t parent, const std::string &name, hid_t type,
                  const std::vector<uint64_t> &shape, const void *data) {
  uint64_t sizeBytes = H5Tget_size(type);
  for (uint64_t extent : shape)
    sizeBytes *= extent;
  Handle properties = timeless(H5P_DATASET_CREATE);
  if (sizeBytes > 0 && sizeBytes <= maxCompactBytes)
    H5Pset_layout(properties, H5D_COMPACT);
  makeParents(parent, name);
  Handle dataset(H5Dcreate2(parent, name.c_str(), type, spaceFor(shape),
                            H5P_DEFAULT, properties, H5P_DEFAULT));
  if (sizeBytes > 0)
    H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, data);
  if (sizeBytes > maxCompactBytes)
    writeSeal(dataset,
              checksum({static_cast<const std::byte *>(data), sizeBytes}));
}

void writeNames(hid_t parent, const std::string &name,
                const std::vector<std::string> &names) {
  // HDF5 has no string of length 0.
  size_t width = 1;
  for (const std::string &each : names)
    width = std::max(width, each.size());
  std::string padded;
  for (const std::string &each : names)
    padded.append(each).append(width - each.size(), '\0');
  writeDataset(parent, name, stringType(width), {names.size()}, padded.data());
}

std::vector<std::string> readNames(hid_t file, const std::string &path) {
  using Name = std::array<char, 256>;
  std::vector<std::string> names;
  if (exists(file, path))
    for (Name &name : readTable<Name>(file, path, stringType(sizeof(Name))))
      names.emplace_back(name.begin(), std::ranges::find(name, '\0'));
  return names;
}

void seal(hid_t dataset) { writeSeal(dataset, checksumOf(dataset)); }

void checkSeal(hid_t dataset) {
  if (H5Aexists(dataset, sealName) <= 0)
    return;
  Handle attribute(H5Aopen(dataset, sealName, H5P_DEFAULT));
  uint64_t sum = 0;
  if (H5Sget_simple_extent_npoints(Handle(H5Aget_space(attribute))) == 1)
    H5Aread(attribute, H5T_NATIVE_UINT64, &sum);
  if (sum == checksumOf(dataset))
    return;
  std::array<char, 1024> path{};
  H5Iget_name(dataset, path.data(), path.size());
  addFailure(quote(path.data()) + " does not match its checksum");
}

void checkSeals(hid_t file, const std::string &group) {
  // Links may go round in a circle.
  constexpr int maxDepth = 8;
  for (const std::string &name : listLinks(file, group)) {
    std::string path = group + "/" + name;
    Handle member(H5Oopen(file, path.c_str(), H5P_DEFAULT));
    if (H5Iget_type(member) == H5I_DATASET)
      checkSeal(member);
    else if (member.valid() && std::ranges::count(path, '/') < maxDepth)
      checkSeals(file, path);
  }
}

bool readDataset(hid_t dataset, hid_t type, void *to) {
  std::optional<std::string> earlier = takeFailure();
  checkSeal(dataset);
  H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, to);
  bool isRead = !firstFailure;
  if (earlier)
    firstFailure = std::move(earlier);
  return isRead;
}

void writeAttribute(hid_t owner, Attribute attribute) {
  bool isText = attribute.type == ScalarType::Char;
  // HDF5 has no string of length 0.
  if (isText && attribute.value.empty())
    attribute.value.resize(1);
  Handle type =
      isText ? stringType(attribute.value.size()) : typeFor(attribute.type);
  std::vector<uint64_t> shape;
  if (!isText && attribute.count() != 1)
    shape = {attribute.count()};
  Handle stored(H5Acreate2(owner, attribute.name.c_str(), type, spaceFor(shape),
                           H5P_DEFAULT, H5P_DEFAULT));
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

Handle nativeType(hid_t stored, ScalarType type) {
  H5T_class_t kind = H5Tget_class(stored);
  if (kind == H5T_ENUM || kind == H5T_STRING)
    return Handle(H5Tget_native_type(stored, H5T_DIR_ASCEND));
  return typeFor(type);
}

Handle typeFor(ScalarType type) {
  if (type == ScalarType::F16)
    return halfType();
  if (type == ScalarType::Char)
    return stringType(1);
  if (isFloat(type))
    return Handle(
        H5Tcopy(type == ScalarType::F32 ? H5T_IEEE_F32LE : H5T_IEEE_F64LE));
  const hid_t integers[] = {H5T_STD_I8LE,  H5T_STD_I16LE, H5T_STD_I32LE,
                            H5T_STD_I64LE, H5T_STD_U8LE,  H5T_STD_U16LE,
                            H5T_STD_U32LE, H5T_STD_U64LE};
  return Handle(H5Tcopy(integers[static_cast<size_t>(type)]));
}

std::optional<ScalarType> scalarTypeOf(hid_t type) {
  H5T_class_t kind = H5Tget_class(type);
  if (kind == H5T_ENUM)
    return scalarTypeOf(Handle(H5Tget_super(type)));
  size_t sizeBytes = H5Tget_size(type);
  if (kind == H5T_STRING && sizeBytes == 1)
    return ScalarType::Char;
  if (kind != H5T_INTEGER && kind != H5T_FLOAT)
    return std::nullopt;
  bool noSign = kind == H5T_INTEGER && H5Tget_sign(type) == H5T_SGN_NONE;
  for (int i = 0; i <= static_cast<int>(ScalarType::F64); ++i) {
    auto candidate = static_cast<ScalarType>(i);
    if (sizeOf(candidate) == sizeBytes && isUnsigned(candidate) == noSign &&
        isFloat(candidate) == (kind == H5T_FLOAT))
      return candidate;
  }
  return std::nullopt;
}

Handle stringType(size_t sizeBytes) {
  Handle type(H5Tcopy(H5T_C_S1));
  H5Tset_size(type, sizeBytes);
  H5Tset_strpad(type, H5T_STR_NULLPAD);
  H5Tset_cset(type, H5T_CSET_UTF8);
  return type;
}

Handle spaceFor(const std::vector<uint64_t> &shape) {
  std::vector<hsize_t> extents(shape.begin(), shape.end());
  return Handle(shape.empty() ? H5Screate(H5S_SCALAR)
                              : H5Screate_simple(static_cast<int>(shape.size()),
                                                 extents.data(), nullptr));
}

std::vector<uint64_t> shapeOf(hid_t space) {
  std::vector<hsize_t> extents(std::max(H5Sget_simple_extent_ndims(space), 0));
  H5Sget_simple_extent_dims(space, extents.data(), nullptr);
  return {extents.begin(), extents.end()};
}

Handle spaceFor(const Patch &box) {
  Shape shape = ds::shapeOf(box);
  return spaceFor(std::vector<uint64_t>(shape.begin(), shape.end()));
}

bool readBox(hid_t dataset, hid_t type, const Patch &box, void *to) {
  return H5Dread(dataset, type, spaceFor(box), select(dataset, box),
                 H5P_DEFAULT, to) >= 0;
}

Handle select(hid_t dataset, const Patch &box) {
  Handle space(H5Dget_space(dataset));
  std::vector<hsize_t> start, extents;
  for (const Axis &axis : box) {
    start.push_back(axis.offset);
    extents.push_back(axis.count);
  }
  H5Sselect_hyperslab(space, H5S_SELECT_SET, start.data(), nullptr,
                      extents.data(), nullptr);
  return space;
}

Handle blockRowType() {
  Handle type(H5Tcreate(H5T_COMPOUND, sizeof(BlockRow)));
  H5Tinsert(type, "rank", offsetof(BlockRow, rank), H5T_NATIVE_INT64);
  H5Tinsert(type, "seen", offsetof(BlockRow, seen), H5T_NATIVE_INT64);
  H5Tinsert(type, "kept", offsetof(BlockRow, kept), H5T_NATIVE_INT64);
  H5Tinsert(type, "offset", offsetof(BlockRow, offset), H5T_NATIVE_INT64);
  return type;
}

} // namespace ds::hdf5
