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
  uint32_t number = 0; ///< 0 for the records that are in no group.
  uint32_t dims = 0;   ///< Of a grid; 0 for records and arrays.
  bool isWide = false; ///< Its coordinates need more than 32 bits.
  bool isGroup = false;
  /// A bit for each dimension in which it is one cell longer than another grid.
  uint32_t staggered = 0;
  /// Its outermost extents, if they are few enough to be a vector's components.
  uint32_t firstExtent = 0, lastExtent = 0;
  DS_WIRE(number, dims, isWide, isGroup, staggered, firstExtent, lastExtent)

  bool isRecords() const { return number == 0 || isGroup; }
  bool isGrid() const { return dims > 0; }
  bool operator==(const Space &) const = default;
};

/// The most components that an axis of a grid can stand for.
inline constexpr uint32_t maxAxisComponents = 32;

/// The field that holds a cell's global coordinates.
inline constexpr std::string_view cellFieldName = "cell";

/// What a kernel must do to a stored value before an operator sees it. The
/// numbers, which are in the field's Encoding, come with each block.
struct Decoding {
  uint32_t missingValues = 0;
  bool isPacked = false;
  std::string addend;
  /// It has no column, and one value for all records.
  bool isConstant = false;
  DS_WIRE(missingValues, isPacked, addend, isConstant)

  bool operator==(const Decoding &) const = default;
};

/// A field as it lies in memory: a record's components are adjacent, and
/// records are `strideBytes` apart (at least recordBytes()), at any alignment.
struct StridedField {
  Field field;
  uint64_t strideBytes = 0;
  Space space;
  Decoding decoding;
  std::string gpu; ///< That it is on, such as "sm_90"; empty for the host.
  DS_WIRE(field, strideBytes, space, decoding, gpu)

  bool operator==(const StridedField &) const = default;
};

/// What a kernel is compiled for: a block's fields, and then its constants.
using Layout = std::vector<StridedField>;

/// Of its first field that is on one; empty if none is.
std::string gpuOf(const Layout &layout);
Layout packedLayout(const std::vector<Field> &fields);
/// Whether all the fields in `group` are of the same records.
bool hasOneRecordSet(const Layout &layout, std::string_view group);

/// A declaration such as "double x[3]", for messages.
std::string describe(const Field &field);
std::string describe(const std::vector<Field> &fields);

/// (count) for one component, else (count, components).
std::vector<uint64_t> recordShape(const Field &field, uint64_t count);

} // namespace ds
