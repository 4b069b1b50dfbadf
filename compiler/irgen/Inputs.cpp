// Reads an input from its fields, and gives a real what the stored value means:
// NaN if it is missing, and otherwise unpacked.
#include "compiler/irgen/BodyGen.h"

#include <cmath>

namespace ds {

namespace arith = mlir::arith;

/// `as` is the input's type, or the real type that an integer is converted to.
Value BodyGen::loadInput(const Place &from, const Type &as) {
  const std::vector<std::string> &names =
      slot.bound->inputFields[from.variable->index];
  if (from.variable->isFirstValue()) {
    Place present = from;
    present.variable = from.variable->centre;
    Value now = loadInput(present, as);
    return !slot.bound->tracks
               ? now
               : make<arith::SelectOp>(
                     hasStanding(Standing::Tracked),
                     loadField(names[0], from, from.offset, as), now);
  }
  Value result;
  for (auto [component, name] : llvm::enumerate(names)) {
    Value read =
        loadField(name, from, names.size() == 1 ? from.offset : integer(0), as);
    result =
        !result
            ? read
            : make<arith::SelectOp>(compare(Op::Equal, *longType(), from.offset,
                                            integer(int64_t(component))),
                                    read, result);
  }
  return result;
}

Value BodyGen::loadField(const std::string &name, const Place &from,
                         Value component, const Type &as) {
  const Type &stored = *scalarType(slot.bound->findInput(name)->type);
  const StridedField *encoded = slot.bound->findEncoded(name);
  Value raw =
      encoded && encoded->decoding.isConstant
          ? fieldArgument(Argument::Kind::Constant, *encoded, *from.variable, 0)
          : make<ir::InputOp>(typeOf(stored), name, component, from.record);
  if (encoded && as.isFloat())
    return decode(raw, *encoded, from, as);
  return asDeclared(raw, stored, *from.type, as);
}

/// A bool is 0 or 1 in any type. Every other input holds its field's values.
Value BodyGen::asDeclared(Value raw, const Type &stored, const Type &declared,
                          const Type &as) {
  return declared.isBool && !as.isBool
             ? convert(convert(raw, stored, declared), declared, as)
             : convert(raw, stored, as);
}

Value BodyGen::decode(Value raw, const StridedField &field, const Place &from,
                      const Type &as) {
  const Decoding &decoding = field.decoding;
  const Type &stored = *scalarType(field.field.type), &real = *doubleType();
  auto argument = [&](Argument::Kind which, uint32_t position) {
    return fieldArgument(which, field, *from.variable, position);
  };
  Value result = asDeclared(raw, stored, *from.type, as);
  // An integer input has asked for the packed value.
  if (from.type->isFloat() && (decoding.isPacked || !decoding.addend.empty())) {
    result = convert(raw, stored, real);
    if (decoding.isPacked)
      result = make<arith::AddFOp>(
          make<arith::MulFOp>(result, argument(Argument::Kind::Packing, 0)),
          argument(Argument::Kind::Packing, 1));
    if (!decoding.addend.empty())
      result = make<arith::AddFOp>(
          result, loadField(decoding.addend, from, integer(0), real));
    result = convert(result, real, as);
  }
  for (uint32_t i = 0; i < decoding.missingValues; ++i) {
    Value mark = argument(Argument::Kind::Missing, i);
    // A mask that is as wide as the result needs no conversion.
    Value isMissing = widens(stored.scalar, as.scalar)
                          ? compare(Op::Equal, as, convert(raw, stored, as),
                                    convert(mark, stored, as))
                          : compare(Op::Equal, stored, raw, mark);
    result = make<arith::SelectOp>(
        isMissing, make<arith::ConstantOp>(getFloatAttr(typeOf(as), NAN)),
        result);
  }
  return result;
}

Value BodyGen::fieldArgument(Argument::Kind argumentKind,
                             const StridedField &field, const Variable &input,
                             uint32_t position) {
  Value &array = fieldArguments[{argumentKind, field.field.name}];
  if (!array) {
    const Argument &argument = image.arguments.emplace_back(
        Argument{argumentKind, slot.service, field.decoding.missingValues,
                 field.field, op.sources.origin(input.location)});
    ScalarType type = argumentKind == Argument::Kind::Packing
                          ? ScalarType::F64
                          : field.field.type;
    InsertionGuard guard(*this);
    setInsertionPointToStart(&block);
    array = make<ir::ParamOp>(
        getType<ir::ArrayType>(argument.sizeBytes() / sizeOf(type),
                               irType(context, type), false),
        "@" + field.field.name, image.arguments.size() - 1);
  }
  return make<ir::LoadOp>(array, integer(position));
}

} // namespace ds
