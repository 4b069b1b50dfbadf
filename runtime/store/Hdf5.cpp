#include "runtime/store/Hdf5.h"

#include "runtime/store/Compression.h"

#include <cstddef>

namespace ds::hdf5 {
namespace {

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

Handle halfType() {
  Handle type(H5Tcopy(H5T_IEEE_F32LE));
  H5Tset_fields(type, 15, 10, 5, 0, 10);
  H5Tset_size(type, 2);
  H5Tset_ebias(type, 15);
  return type;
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

Handle fileAccess() {
  Handle access(H5Pcreate(H5P_FILE_ACCESS));
  H5Pset_file_locking(access, /*use_file_locking=*/false,
                      /*ignore_when_disabled=*/true);
  return access;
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

Handle selectRows(hid_t dataset, uint64_t first, uint64_t count) {
  Handle space(H5Dget_space(dataset));
  std::vector<uint64_t> shape = shapeOf(space);
  if (shape.empty())
    return space;
  std::vector<hsize_t> start(shape.size()), extents(shape.begin(), shape.end());
  start[0] = first;
  extents[0] = count;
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
