#include "runtime/store/read/InputAttributes.h"

#include "runtime/model/Axes.h"
#include "runtime/model/Encoding.h"
#include "runtime/model/Paths.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <cstring>

namespace ds {
namespace {

using hdf5::Handle;

/// These are of the file's own workings, and not of the data.
bool isBookkeeping(std::string_view name) {
  return name == "DIMENSION_LIST" || name == "REFERENCE_LIST" ||
         name == "CLASS" || name == "NAME" || name == "DIMENSION_LABELS" ||
         name.starts_with("_Netcdf4");
}

/// Several strings become lines, as openPMD's `axisLabels` do under ADIOS2.
Bytes readText(hid_t attribute, hid_t type, size_t count) {
  std::vector<std::string> lines;
  if (H5Tis_variable_str(type) <= 0) {
    size_t width = H5Tget_size(type);
    std::string all(width * count, '\0');
    H5Aread(attribute, type, all.data());
    for (size_t i = 0; i < count; ++i)
      lines.push_back(
          count == 1 ? all
                     : all.substr(i * width, strnlen(&all[i * width], width)));
  } else {
    std::vector<char *> held(count);
    H5Aread(attribute, type, static_cast<void *>(held.data()));
    for (char *line : held) {
      lines.emplace_back(line ? line : "");
      H5free_memory(line);
    }
  }
  std::string text = join(lines, "\n");
  return copyBytes(text.data(), text.size());
}

} // namespace

std::optional<Attribute> readAttribute(hid_t owner, const std::string &name) {
  Handle attribute(H5Aopen(owner, name.c_str(), H5P_DEFAULT));
  Handle type(H5Aget_type(attribute));
  hssize_t count =
      H5Sget_simple_extent_npoints(Handle(H5Aget_space(attribute)));
  if (H5Tget_class(type) == H5T_STRING && count > 0)
    return Attribute{name, ScalarType::Char, readText(attribute, type, count)};
  std::optional<ScalarType> scalar = hdf5::scalarTypeOf(type);
  // openPMD-api writes some as long double.
  if (!scalar && H5Tget_class(type) == H5T_FLOAT)
    scalar = ScalarType::F64;
  if (!scalar || count < 0)
    return std::nullopt;
  Attribute result{name, *scalar, Bytes(count * sizeOf(*scalar))};
  if (count > 0)
    H5Aread(attribute, hdf5::nativeType(type, *scalar), result.value.data());
  return result;
}

std::optional<int64_t> readNumber(hid_t owner, const char *name) {
  std::optional<Attribute> stored = readAttribute(owner, name);
  if (!stored || stored->type == ScalarType::Char || stored->count() != 1)
    return std::nullopt;
  Handle attribute(H5Aopen(owner, name, H5P_DEFAULT));
  int64_t whole = 0;
  double real = 0;
  H5Aread(attribute, H5T_NATIVE_INT64, &whole);
  H5Aread(attribute, H5T_NATIVE_DOUBLE, &real);
  if (static_cast<double>(whole) != real)
    return std::nullopt;
  return whole;
}

void InputAttributes::add(hid_t owner, const std::string &path,
                          const std::string &name) {
  std::string full = childOf(path, name);
  found.erase(full);
  if (std::optional<Attribute> attribute = readAttribute(owner, name))
    put({full, attribute->type, std::move(attribute->value)});
  else
    skip(full);
}

void InputAttributes::put(Attribute attribute) {
  if (attribute.value.size() > maxAttributeBytes)
    return skip(attribute.name);
  std::string name = attribute.name;
  found[name] = std::move(attribute);
}

void InputAttributes::skip(const std::string &name) {
  input.skipped.push_back("the attribute " + quote(name) +
                          " is not numbers or strings, of at most " +
                          plural(maxAttributeBytes, "byte"));
}

void InputAttributes::addOfStep(hid_t group) {
  for (const std::string &name : hdf5::listAttributes(group)) {
    if (name == "step") {
      input.step = readNumber(group, "step");
      if (input.step.value_or(-1) < 0) {
        input.step.reset();
        input.skipped.emplace_back(
            "the attribute 'step' is not a whole number of 0 or more");
      }
    } else if (name == "complete") {
      input.complete = readNumber(group, "complete") != 0;
    } else {
      add(group, "", name);
    }
  }
}

void InputAttributes::add(hid_t owner, const std::string &path) {
  for (const std::string &name : hdf5::listAttributes(owner))
    if (!input.run.empty() || !isBookkeeping(name))
      add(owner, path, name);
}

/// Another program may mean something else by one of our names.
void InputAttributes::dropContradictions(const InputField &field) {
  const std::string &name = field.field.name;
  for (auto own = found.lower_bound(name + "/");
       own != found.end() && isWithin(own->first, name);) {
    Attributes alone{own->second};
    Expected<Encoding> encoding = encodingOf(alone, field.field);
    Status fits = !encoding ? encoding.error()
                  : field.kind == FieldKind::Grid
                      ? checkGeometry(alone, name, field.shape)
                      : Status();
    if (!fits)
      input.skipped.push_back(fits.error().message + "; it is ignored");
    own = fits ? std::next(own) : found.erase(own);
  }
}

void InputAttributes::finish() {
  for (const InputField &field : input.fields) {
    // These describe the dataset, whose type is not the field's.
    for (const char *name : {"_FillValue", "ds_widened"})
      if (field.widenedTo)
        found.erase(childOf(field.field.name, name));
    if (input.run.empty())
      dropContradictions(field);
  }
  input.attributes = Attributes(
      transformed(found, [](const auto &each) { return each.second; }));
}

} // namespace ds
