#include "runtime/store/LossyFilter.h"

#include "runtime/model/Scalars.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <dlfcn.h>
#include <map>
#include <numeric>

namespace ds::hdf5 {
namespace {

struct Plugin {
  const char *name;
  H5Z_filter_t id;
};

Plugin pluginOf(Compression kind) {
  return kind == Compression::Sz3 ? Plugin{"sz3", 32024} : Plugin{"zfp", 32013};
}

/// Null unless the library is that plugin.
const H5Z_class2_t *loadFilter(const Path &path, H5Z_filter_t id) {
  void *library = dlopen(path.c_str(), RTLD_NOW);
  void *describe = library ? dlsym(library, "H5PLget_plugin_info") : nullptr;
  if (!describe)
    return nullptr;
  // Those of hdf5plugin link to no HDF5, and are told where it is.
  if (Dl_info own{}; dlsym(library, "init_filter") &&
                     dladdr(dlsym(RTLD_DEFAULT, "H5Zregister"), &own))
    reinterpret_cast<int (*)(const char *)>(dlsym(library, "init_filter"))(
        own.dli_fname);
  const auto *filter = reinterpret_cast<const H5Z_class2_t *(*)()>(describe)();
  return filter && filter->id == id && H5Zregister(filter) >= 0 ? filter
                                                                : nullptr;
}

/// HDF5 would load it too, but run it on one thread, and not show what a chunk
/// reads back as.
const H5Z_class2_t *findFilter(Compression kind) {
  static std::map<Compression, const H5Z_class2_t *> loaded;
  const H5Z_class2_t *&filter = loaded[kind];
  Plugin plugin = pluginOf(kind);
  unsigned folders = 0;
  H5PLsize(&folders);
  for (unsigned i = 0; !filter && i < folders; ++i) {
    std::array<char, PATH_MAX> folder{};
    H5PLget(i, folder.data(), folder.size());
    for (const Path &path : listFolder(folder.data()))
      if (!filter && strcasestr(path.filename().c_str(), plugin.name))
        filter = loadFilter(path, plugin.id);
  }
  return filter;
}

template <class Real>
bool keepsBound(ByteSpan given, ByteSpan got, double error, ByteSpan missing) {
  auto isMissing = [&](Real value) {
    for (size_t i = 0; i < missing.size() / sizeof(Real); ++i)
      if (value == load<Real>(missing.data(), i))
        return true;
    return false;
  };
  for (size_t i = 0; i < given.size() / sizeof(Real); ++i)
    if (Real a = load<Real>(given.data(), i), b = load<Real>(got.data(), i);
        a != b && (!(std::abs(double(a) - double(b)) <= error) ||
                   isMissing(a) || isMissing(b)))
      return false;
  return true;
}

/// From the least to the greatest. NaN if any is not finite.
template <class Real>
double rangeOf(ByteSpan values) {
  double least = INFINITY, most = -INFINITY;
  for (size_t i = 0; i < values.size() / sizeof(Real); ++i) {
    double value = load<Real>(values.data(), i);
    if (!std::isfinite(value))
      return NAN;
    least = std::min(least, value);
    most = std::max(most, value);
  }
  return most - least;
}

} // namespace

bool LossyFilter::takes(std::span<const hsize_t> chunk) {
  constexpr size_t mostDims = 4, fewestValues = 64;
  hsize_t values = 1;
  for (hsize_t extent : chunk)
    values *= extent;
  return chunk.size() <= mostDims && values >= fewestValues;
}

Status LossyFilter::addTo(hid_t properties, const FieldCodec &codec) {
  Plugin plugin = pluginOf(codec.kind);
  if (!findFilter(codec.kind))
    return Error{"HDF5's filter for " + quote(plugin.name) +
                 ", which is not in $HDF5_PLUGIN_PATH; Python's package "
                 "hdf5plugin has it, in the folder hdf5plugin.PLUGIN_PATH"};
  auto bits = std::bit_cast<uint64_t>(codec.error);
  auto high = unsigned(bits >> 32), low = unsigned(bits);
  // Each begins with its mode for an absolute error.
  auto given = codec.kind == Compression::Sz3
                   ? std::vector<unsigned>{0, high, low, 0, 0, 0, 0, 0, 0}
                   : std::vector<unsigned>{3, 0, low, high, 0, 0};
  H5Pset_filter(properties, plugin.id, H5Z_FLAG_MANDATORY, given.size(),
                given.data());
  return {};
}

Status LossyFilter::check(Compression kind) {
  beginWork();
  const hsize_t count = 4096;
  const FieldCodec codec{"", kind, 0.25};
  Handle properties(H5Pcreate(H5P_DATASET_CREATE));
  H5Pset_chunk(properties, 1, &count);
  if (Status added = addTo(properties, codec); !added)
    return added;
  Handle file = makeFileInMemory();
  Handle dataset(H5Dcreate2(file, "trial", H5T_NATIVE_DOUBLE,
                            spaceFor(std::vector<uint64_t>{count}), H5P_DEFAULT,
                            properties, H5P_DEFAULT));
  std::vector<double> ramp(count);
  std::iota(ramp.begin(), ramp.end(), 0);
  if (takeFailure() || !LossyFilter(dataset, codec, ScalarType::F64, {})
                            .compress(std::as_bytes(std::span(ramp))))
    return Error{"HDF5's filter for " + quote(pluginOf(kind).name) +
                 ", and the one in $HDF5_PLUGIN_PATH does not work here; that "
                 "of Python's package hdf5plugin does"};
  return {};
}

LossyFilter::LossyFilter(hid_t dataset, const FieldCodec &codec,
                         ScalarType type, Bytes missing)
    : filter(findFilter(codec.kind)->filter), settings(256), error(codec.error),
      widestRange(codec.kind == Compression::Sz3 ? 0x1p26 * error : DBL_MAX),
      type(type), missing(std::move(missing)) {
  // The filter has added the type and the chunk's shape.
  size_t count = settings.size();
  H5Pget_filter2(Handle(H5Dget_create_plist(dataset)), 0, nullptr, &count,
                 settings.data(), 0, nullptr, nullptr);
  settings.resize(count);
}

std::optional<Bytes> LossyFilter::run(unsigned flags, ByteSpan given) const {
  // A filter frees what it is given, and HDF5's own allocator is not for
  // threads.
  void *buffer = std::malloc(given.size());
  if (!buffer)
    return std::nullopt;
  std::memcpy(buffer, given.data(), given.size());
  size_t roomBytes = given.size();
  size_t madeBytes = filter(flags, settings.size(), settings.data(),
                            given.size(), &roomBytes, &buffer);
  std::unique_ptr<void, void (*)(void *)> owned(buffer, std::free);
  return madeBytes > 0 ? std::optional(copyBytes(buffer, madeBytes))
                       : std::nullopt;
}

std::optional<LossyFilter::Result> LossyFilter::compress(ByteSpan chunk) const {
  bool isSingle = type == ScalarType::F32;
  if (!((isSingle ? rangeOf<float> : rangeOf<double>)(chunk) <= widestRange))
    return std::nullopt;
  std::optional<Bytes> packed = run(0, chunk);
  if (!packed || packed->size() >= chunk.size())
    return std::nullopt;
  std::optional<Bytes> values = run(H5Z_FLAG_REVERSE, *packed);
  if (!values || values->size() != chunk.size() ||
      !(isSingle ? keepsBound<float> : keepsBound<double>)(chunk, *values,
                                                           error, missing))
    return std::nullopt;
  return Result{std::move(*packed), std::move(*values)};
}

} // namespace ds::hdf5
