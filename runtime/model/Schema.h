// The types and shapes of a block's data.
#pragma once

#include "runtime/support/Wire.h"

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
/// Whether every value of `from` is also a value of `to`.
bool widens(ScalarType from, ScalarType to);

/// A named array with `components` scalars in each record.
struct Field {
  std::string name;
  ScalarType type = ScalarType::F64;
  uint32_t components = 1;
  DS_WIRE(name, type, components)

  size_t recordBytes() const { return sizeOf(type) * components; }
  bool operator==(const Field &) const = default;
};

/// What a field's elements are counted along. Fields of one space have an
/// element for each of the same records or cells, so an operator can read them
/// together.
struct Space {
  uint32_t number = 0; ///< 0 for the block's records.
  uint32_t dims = 0;   ///< Of a grid; 0 for records and arrays.
  bool isWide = false; ///< Its coordinates need more than 32 bits.
  DS_WIRE(number, dims, isWide)

  bool isRecords() const { return number == 0; }
  bool isGrid() const { return dims > 0; }
  bool operator==(const Space &) const = default;
};

/// The field that holds a cell's global coordinates.
inline constexpr std::string_view cellFieldName = "cell";

/// A field as it lies in memory: a record's components are adjacent, and
/// records are `strideBytes` apart (at least recordBytes()), at any alignment.
struct StridedField {
  Field field;
  uint64_t strideBytes = 0;
  Space space;
  DS_WIRE(field, strideBytes, space)

  bool operator==(const StridedField &) const = default;
};

/// What a kernel is compiled for.
using Layout = std::vector<StridedField>;

Layout packedLayout(const std::vector<Field> &fields);
bool hasOnlyRecords(const Layout &layout);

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
