// The types and shapes of a block's data.
#pragma once

#include "runtime/format/Wire.h"

namespace ds {

/// The values are those of `ds_type` in the C API, and are stored in logs.
enum class ScalarType : uint8_t {
  I8,
  I16,
  I32,
  I64,
  U8,
  U16,
  U32,
  U64,
  F16,
  F32,
  F64,
  Char,
  Last = Char
};

size_t sizeOf(ScalarType type);
/// The C spelling, such as "int32_t" or "double".
const char *nameOf(ScalarType type);
bool isFloat(ScalarType type);
bool isUnsigned(ScalarType type);

/// A named array with `components` scalars in each record.
struct Field {
  std::string name;
  ScalarType type = ScalarType::F64;
  uint32_t components = 1;
  DS_WIRE(name, type, components)

  size_t recordBytes() const { return sizeOf(type) * components; }
  bool operator==(const Field &) const = default;
};

/// A field as it lies in memory: a record's components are adjacent, and
/// records are `strideBytes` apart (at least recordBytes()), at any alignment.
struct StridedField {
  Field field;
  uint64_t strideBytes = 0;
  DS_WIRE(field, strideBytes)

  bool operator==(const StridedField &) const = default;
};

/// What a kernel is compiled for.
using Layout = std::vector<StridedField>;

Layout packedLayout(const std::vector<Field> &fields);

/// About what an HDF5 object header holds.
inline constexpr uint64_t maxAttributeBytes = 60'000;

/// A small value that belongs to a whole step.
struct Attribute {
  std::string name;
  ScalarType type = ScalarType::F64;
  Bytes value;
  DS_WIRE(name, type, value)

  size_t count() const { return value.size() / sizeOf(type); }
  bool operator==(const Attribute &) const = default;
};

/// A declaration such as "double x[3]", for messages.
std::string describe(const Field &field);
std::string describe(const std::vector<Field> &fields);

/// (count) for one component, else (count, components).
std::vector<uint64_t> recordShape(const Field &field, uint64_t count);

} // namespace ds
