#include "compiler/frontend/Types.h"

#include <algorithm>

namespace ds {

const Type &Type::innermost() const {
  return kind == Array ? element->innermost() : *this;
}

std::vector<uint64_t> Type::shape() const {
  std::vector<uint64_t> extents;
  for (const Type *type = this; type->kind == Array; type = type->element)
    extents.push_back(type->extent);
  return extents;
}

const Type &Type::scalarAt(uint64_t offset) const {
  if (kind == Array)
    return element->scalarAt(offset % element->scalars);
  if (kind != Struct)
    return *this;
  const Member &member =
      std::ranges::upper_bound(members, offset, {}, &Member::offset)[-1];
  return member.type->scalarAt(offset - member.offset);
}

std::string Type::spelling() const {
  switch (kind) {
  case Invalid:
    return "<invalid>";
  case Void:
    return "void";
  case Feature:
    return "feature";
  case Struct:
    return name;
  case Scalar:
    return isBool ? "bool" : nameOf(scalar);
  case Array:
    break;
  }
  std::string text = innermost().spelling();
  for (uint64_t size : shape())
    text += "[" + (size ? std::to_string(size) : "") + "]";
  return text;
}

const Type *invalidType() {
  static const Type type;
  return &type;
}

const Type *voidType() {
  static const Type type{.kind = Type::Void};
  return &type;
}

const Type *boolType() {
  static const Type type{Type::Scalar, ScalarType::U8, true};
  return &type;
}

const Type *featureType() {
  static const Type type{.kind = Type::Feature};
  return &type;
}

const Type *scalarType(ScalarType scalar) {
  static const std::vector<Type> types = [] {
    std::vector<Type> all;
    for (int i = 0; i <= int(ScalarType::Last); ++i) {
      Type &type = all.emplace_back(Type{Type::Scalar, ScalarType(i)});
      type.sizeBytes = type.alignment = sizeOf(type.scalar);
    }
    return all;
  }();
  return &types[size_t(scalar)];
}

bool sameType(const Type *a, const Type *b) {
  return a == b || (a->kind == Type::Array && b->kind == Type::Array &&
                    a->extent == b->extent && sameType(a->element, b->element));
}

const Type *promoted(const Type *type) {
  return type->isInteger() && type->bits() < 32 ? intType() : type;
}

const Type *commonType(const Type *a, const Type *b) {
  if (a->isFloat() != b->isFloat())
    return a->isFloat() ? a : b;
  a = promoted(a);
  b = promoted(b);
  if (a->bits() != b->bits())
    return a->bits() > b->bits() ? a : b;
  return a->isUnsigned() ? a : b;
}

} // namespace ds
