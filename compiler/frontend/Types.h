// The types of the language.
#pragma once

#include "runtime/model/Features.h"

namespace ds {

/// With no pointers or unions, an object is just a sequence of scalars, and a
/// part of one is found by counting them. Bytes matter only to `sizeof`.
struct Type {
  enum Kind : uint8_t { Invalid, Void, Scalar, Array, Struct, Feature };

  struct Member {
    std::string_view name;
    const Type *type = nullptr;
    uint64_t offset = 0; ///< In scalars.
  };

  Kind kind = Invalid;
  ScalarType scalar = ScalarType::I32;
  bool isBool = false; ///< A U8 that is 0 or 1.
  const Type *element = nullptr;
  uint64_t extent = 0; ///< 0 if it is not part of the type.
  std::string name;    ///< Of a struct.
  std::vector<Member> members;
  uint64_t scalars = 1;
  uint64_t sizeBytes = 1;
  uint64_t alignment = 1;
  uint64_t depth = 0;

  bool isScalar() const { return kind == Scalar; }
  bool isFloat() const { return isScalar() && ds::isFloat(scalar); }
  bool isInteger() const { return isScalar() && !ds::isFloat(scalar); }
  bool isUnsigned() const { return isScalar() && ds::isUnsigned(scalar); }
  unsigned bits() const { return 8 * sizeBytes; }

  /// The type left when every array dimension is removed.
  const Type &innermost() const;
  std::vector<uint64_t> shape() const;
  /// The type of the scalar at `offset`.
  const Type &scalarAt(uint64_t offset) const;
  /// As C spells it, such as "double[3]".
  std::string spelling() const;
};

const Type *invalidType();
const Type *voidType();
const Type *boolType();
const Type *featureType();
const Type *scalarType(ScalarType scalar);
inline const Type *intType() { return scalarType(ScalarType::I32); }
inline const Type *longType() { return scalarType(ScalarType::I64); }
inline const Type *doubleType() { return scalarType(ScalarType::F64); }

bool sameType(const Type *a, const Type *b);

/// C's integer promotions, and its usual arithmetic conversions.
const Type *promoted(const Type *type);
const Type *commonType(const Type *a, const Type *b);

} // namespace ds
