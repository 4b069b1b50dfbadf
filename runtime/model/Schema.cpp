#include "runtime/model/Schema.h"

#include "runtime/model/Paths.h"

#include <algorithm>
#include <array>

namespace ds {
namespace {

struct ScalarTraits {
  const char *name;
  size_t sizeBytes;
};

const ScalarTraits &traitsOf(ScalarType type) {
  static constexpr std::array<ScalarTraits, 12> traits = {{{"int8_t", 1},
                                                           {"int16_t", 2},
                                                           {"int32_t", 4},
                                                           {"int64_t", 8},
                                                           {"uint8_t", 1},
                                                           {"uint16_t", 2},
                                                           {"uint32_t", 4},
                                                           {"uint64_t", 8},
                                                           {"_Float16", 2},
                                                           {"float", 4},
                                                           {"double", 8},
                                                           {"char", 1}}};
  static_assert(traits.size() == static_cast<size_t>(ScalarType::Last) + 1);
  return traits[static_cast<size_t>(type)];
}

} // namespace

size_t sizeOf(ScalarType type) { return traitsOf(type).sizeBytes; }
const char *nameOf(ScalarType type) { return traitsOf(type).name; }

bool isFloat(ScalarType type) {
  return type >= ScalarType::F16 && type <= ScalarType::F64;
}

bool isUnsigned(ScalarType type) {
  return type >= ScalarType::U8 && type <= ScalarType::U64;
}

bool hasOneRecordSet(const Layout &layout, std::string_view group) {
  std::optional<Space> first;
  return std::ranges::all_of(layout, [&](const StridedField &each) {
    if (each.decoding.isConstant || !isWithin(each.field.name, group))
      return true;
    first = first.value_or(each.space);
    return each.space.isRecords() && each.space == first;
  });
}

std::string gpuOf(const Layout &layout) {
  for (const StridedField &each : layout)
    if (!each.gpu.empty())
      return each.gpu;
  return "";
}

Layout packedLayout(const std::vector<Field> &fields) {
  Layout layout;
  for (const Field &field : fields)
    layout.push_back({field, field.recordBytes()});
  return layout;
}

std::vector<uint64_t> recordShape(const Field &field, uint64_t count) {
  if (field.components == 1)
    return {count};
  return {count, field.components};
}

std::string describe(const std::vector<Field> &fields) {
  std::string text;
  for (const Field &field : fields)
    text += (text.empty() ? "" : ", ") + describe(field);
  return text;
}

std::string describe(const Field &field) {
  std::string text = std::string(nameOf(field.type)) + " " + field.name;
  if (field.components != 1)
    text += "[" + std::to_string(field.components) + "]";
  return text;
}

namespace {

/// The bits of magnitude that a type holds exactly.
unsigned precisionOf(ScalarType type) {
  switch (type) {
  case ScalarType::F16:
    return 11;
  case ScalarType::F32:
    return 24;
  case ScalarType::F64:
    return 53;
  default:
    return 8 * sizeOf(type) - (isUnsigned(type) ? 0 : 1);
  }
}

} // namespace

bool widens(ScalarType from, ScalarType to) {
  if ((isFloat(from) && !isFloat(to)) || (!isUnsigned(from) && isUnsigned(to)))
    return false;
  return precisionOf(from) <= precisionOf(to);
}

} // namespace ds
