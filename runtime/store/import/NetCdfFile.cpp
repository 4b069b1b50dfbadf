#include "runtime/store/import/NetCdfFile.h"

#ifdef DS_NETCDF_LIBRARY

#include "runtime/config/Operators.h"
#include "runtime/model/Axes.h"
#include "runtime/model/Paths.h"
#include "runtime/store/import/ValidRange.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <dlfcn.h>
#include <netcdf.h>
#include <set>

/// The library's function of that name.
#define NETCDF(function)                                                       \
  reinterpret_cast<decltype(&(function))>(dlsym(netCdfLibrary(), #function))

namespace ds {
namespace {

Path netCdfModule() {
  return installPrefix() / DS_LIBEXEC_DIR / DS_NETCDF_LIBRARY;
}

void *netCdfLibrary() {
  static void *const library = dlopen(netCdfModule().c_str(), RTLD_NOW);
  return library;
}

using NameBuffer = std::array<char, NC_MAX_NAME + 1>;

std::optional<ScalarType> scalarTypeOf(nc_type type, bool isUnsigned = false) {
  using enum ScalarType;
  switch (type) {
  case NC_BYTE:
    return isUnsigned ? U8 : I8;
  case NC_SHORT:
    return isUnsigned ? U16 : I16;
  case NC_INT:
    return isUnsigned ? U32 : I32;
  case NC_INT64:
    return I64;
  case NC_UBYTE:
    return U8;
  case NC_USHORT:
    return U16;
  case NC_UINT:
    return U32;
  case NC_UINT64:
    return U64;
  case NC_FLOAT:
    return F32;
  case NC_DOUBLE:
    return F64;
  default:
    return std::nullopt;
  }
}

/// What the library leaves in cells that were never written. Empty for types in
/// which that is as likely to be data.
Bytes defaultFillOf(std::optional<ScalarType> type) {
  auto bytesOf = [](auto value) { return copyBytes(&value, sizeof(value)); };
  return type == ScalarType::F64   ? bytesOf(NC_FILL_DOUBLE)
         : type == ScalarType::F32 ? bytesOf(NC_FILL_FLOAT)
         : type == ScalarType::I32 ? bytesOf(int32_t{NC_FILL_INT})
         : type == ScalarType::I16 ? bytesOf(NC_FILL_SHORT)
                                   : Bytes();
}

/// Coordinates have no missing values.
bool holdsData(const NetCdfFile &file, const NetCdfFile::Variable &variable) {
  return !variable.dimensions.empty() &&
         variable.name != file.dimensions.at(variable.dimensions[0]).name;
}

/// Calls one of the library's functions that first counts, and then lists.
template <class List>
std::vector<int> listIds(List list) {
  int count = 0;
  list(&count, nullptr);
  std::vector<int> ids(count);
  list(&count, ids.data());
  return ids;
}

} // namespace

Expected<std::unique_ptr<NetCdfFile>> NetCdfFile::open(const Path &path) {
  if (!netCdfLibrary())
    return Error{"it is netCDF, whose library cannot be loaded through " +
                 quote(netCdfModule().native())};
  std::unique_ptr<NetCdfFile> file(new NetCdfFile(path));
  // The library would fetch a name that looks like a URL.
  std::error_code ignored;
  if (file->check(NETCDF(nc_open)(canonical(path, ignored).c_str(), NC_NOWRITE,
                                  &file->id)))
    file->describeGroup(file->id, "");
  if (file->firstFailure != NC_NOERR)
    return Error{NETCDF(nc_strerror)(file->firstFailure)};
  if (Status whole = file->checkLength(); !whole)
    return whole.error();
  std::set<std::string, std::less<>> auxiliaries;
  for (const auto &[name, variable] : file->variables)
    for (const char *list : {"coordinates", "bounds"})
      for (const std::string &named : splitAxisNames(variable.text(list)))
        auxiliaries.emplace(leafOf(named));
  for (auto &[name, variable] : file->variables) {
    variable.isAuxiliary = auxiliaries.contains(leafOf(variable.name));
    Bytes fill = defaultFillOf(variable.type);
    if (fill.empty())
      fill = invalidValueOf(variable);
    if (!fill.empty() && holdsData(*file, variable) &&
        std::ranges::count(variable.attributes, "_FillValue",
                           &Attribute::name) == 0)
      variable.attributes.push_back(
          {"_FillValue", variable.type.value_or(ScalarType::F64), fill});
  }
  return file;
}

NetCdfFile::~NetCdfFile() {
  if (id >= 0)
    NETCDF(nc_close)(id);
}

bool NetCdfFile::check(int code) {
  if (firstFailure == NC_NOERR)
    firstFailure = code;
  return code == NC_NOERR;
}

std::vector<Attribute> NetCdfFile::attributesOf(int group, int variable) {
  int count = 0;
  check(NETCDF(nc_inq_varnatts)(group, variable, &count));
  std::vector<Attribute> all;
  for (int i = 0; i < count; ++i) {
    NameBuffer name{};
    nc_type type = NC_NAT;
    size_t length = 0;
    check(NETCDF(nc_inq_attname)(group, variable, i, name.data()));
    check(NETCDF(nc_inq_att)(group, variable, name.data(), &type, &length));
    if (auto scalar = type == NC_CHAR ? ScalarType::Char : scalarTypeOf(type)) {
      Bytes &value = all.emplace_back(name.data(), *scalar,
                                      Bytes(length * sizeOf(*scalar)))
                         .value;
      check(NETCDF(nc_get_att)(group, variable, name.data(), value.data()));
    } else if (std::vector<char *> lines(type == NC_STRING ? length : 0);
               !lines.empty() &&
               check(NETCDF(nc_get_att_string)(group, variable, name.data(),
                                               lines.data()))) {
      auto texts = transformed(lines, [](const char *line) {
        return std::string(line ? line : "");
      });
      all.push_back(Attribute::ofText(name.data(), join(texts, "\n")));
      NETCDF(nc_free_string)(length, lines.data());
    }
  }
  return all;
}

void NetCdfFile::describeGroup(int group, const std::string &owner) {
  NameBuffer name{};
  for (Attribute &each : attributesOf(group, NC_GLOBAL)) {
    each.name = childOf(owner, each.name);
    attributes.push_back(std::move(each));
  }
  for (int dimension : listIds([&](int *count, int *ids) {
         check(NETCDF(nc_inq_dimids)(group, count, ids, 0));
       })) {
    size_t length = 0;
    check(NETCDF(nc_inq_dim)(group, dimension, name.data(), &length));
    dimensions[dimension] = {childOf(owner, name.data()), int64_t(length)};
  }
  for (int dimension : listIds([&](int *count, int *ids) {
         check(NETCDF(nc_inq_unlimdims)(group, count, ids));
       }))
    dimensions[dimension].isUnlimited = true;
  for (int number : listIds([&](int *count, int *ids) {
         check(NETCDF(nc_inq_varids)(group, count, ids));
       })) {
    nc_type type = NC_NAT;
    std::vector<int> own = listIds([&](int *count, int *ids) {
      check(NETCDF(nc_inq_var)(group, number, name.data(), &type, count, ids,
                               nullptr));
    });
    Variable variable{childOf(owner, name.data()), group, number, {}, own,
                      attributesOf(group, number)};
    // netCDF-3 has no unsigned types.
    variable.type = scalarTypeOf(type, variable.text("_Unsigned") == "true");
    for (Attribute &each : variable.attributes)
      if (variable.type && each.type == scalarTypeOf(type))
        each.type = *variable.type;
    variables[variable.name] = variable;
  }
  for (int inner : listIds([&](int *count, int *ids) {
         check(NETCDF(nc_inq_grps)(group, count, ids));
       })) {
    check(NETCDF(nc_inq_grpname)(inner, name.data()));
    describeGroup(inner, childOf(owner, name.data()));
  }
}

/// The library reads zeros past the end of a netCDF-3 file, and does not say
/// where the data lies. This follows that format's specification.
Status NetCdfFile::checkLength() const {
  int format = 0;
  NETCDF(nc_inq_format)(id, &format);
  if (format == NC_FORMAT_NETCDF4 || format == NC_FORMAT_NETCDF4_CLASSIC)
    return {};
  constexpr uint64_t tag = 4;
  uint64_t count = format == NC_FORMAT_64BIT_DATA ? 8 : 4;
  auto listed = [&](uint64_t bytes) { return count + (bytes + 3) / 4 * 4; };
  auto bytesOf = [&](const std::vector<Attribute> &list) {
    uint64_t total = tag + count;
    for (const Attribute &each : list)
      total += listed(each.name.size()) + tag + listed(each.value.size());
    return total;
  };
  uint64_t least = 3 * (tag + count) + bytesOf(attributes);
  for (const auto &[number, dimension] : dimensions)
    least += listed(dimension.name.size()) + count;
  for (const auto &[name, variable] : variables) {
    uint64_t dataBytes = sizeOf(variable.type.value_or(ScalarType::Char));
    for (int dimension : variable.dimensions)
      dataBytes *= dimensions.at(dimension).length;
    least += listed(name.size()) + count * (2 + variable.dimensions.size()) +
             bytesOf(variable.attributes) + tag +
             (format == NC_FORMAT_CLASSIC ? 4 : 8) + dataBytes;
  }
  std::error_code unknown;
  if (uint64_t size = file_size(path, unknown); size < least)
    return Error{"it is cut off: it has " + plural(size, "byte") +
                 ", and its variables need " + std::to_string(least)};
  return {};
}

Status NetCdfFile::read(const Variable &variable, const Patch &box,
                        std::byte *to) const {
  std::vector<size_t> starts, counts;
  for (const Axis &axis : box) {
    starts.push_back(axis.offset);
    counts.push_back(axis.count);
  }
  if (int code = NETCDF(nc_get_vara)(variable.group, variable.id, starts.data(),
                                     counts.data(), to))
    return Error{"in " + quote(variable.name) + ": " +
                 NETCDF(nc_strerror)(code)};
  if (variable.type && holdsData(*this, variable))
    fillInvalid(variable, {to, ownedCells(box) * sizeOf(*variable.type)});
  return {};
}

} // namespace ds

#else

ds::Expected<std::unique_ptr<ds::NetCdfFile>>
ds::NetCdfFile::open(const Path &) {
  return Error{"it is netCDF, and Data Services was built without the netCDF "
               "library"};
}

ds::NetCdfFile::~NetCdfFile() = default;

ds::Status ds::NetCdfFile::read(const Variable &, const Patch &,
                                std::byte *) const {
  return open(path).error();
}

#endif

std::string_view
ds::NetCdfFile::Variable::text(std::string_view attribute) const {
  for (const Attribute &each : attributes)
    if (each.name == attribute)
      return each.text();
  return {};
}
