// Variables, fields and their parts, and the checks on reaching them.
#include "compiler/irgen/BodyGen.h"
#include "runtime/support/Text.h"

namespace ds {
namespace {

namespace arith = mlir::arith;

std::set<ScalarType> scalarsIn(const Type &type) {
  const Type &element = type.innermost();
  std::set<ScalarType> found;
  if (element.isScalar())
    found.insert(element.scalar);
  for (const Type::Member &member : element.members)
    found.merge(scalarsIn(*member.type));
  return found;
}

} // namespace

mlir::Type irType(mlir::MLIRContext *context, ScalarType type) {
  mlir::Builder builder(context);
  if (!isFloat(type))
    return builder.getIntegerType(8 * sizeOf(type));
  if (type == ScalarType::F16)
    return builder.getF16Type();
  return type == ScalarType::F32 ? builder.getF32Type() : builder.getF64Type();
}

std::string paramLabel(uint32_t service, const std::string &op,
                       std::string_view name) {
  return std::to_string(service) + "." + op + "." + std::string(name);
}

uint32_t OperatorSlot::argumentOf(const Variable &variable, Image &image) {
  auto [entry, isNew] =
      arguments.try_emplace(&variable, image.arguments.size());
  if (!isNew)
    return entry->second;
  Argument argument{Argument::Kind::Param, service, firstParam + variable.index,
                    op->fieldOf(variable),
                    op->sources.origin(variable.location)};
  if (variable.kind == Variable::Attribute ||
      variable.kind == Variable::Request) {
    argument.kind =
        bound->scatter ? Argument::Kind::Bins : Argument::Kind::Attribute;
    argument.group = bound->group;
  } else if (variable.kind == Variable::Statistic) {
    argument.kind = Argument::Kind::Statistic;
    argument.index = firstFeature + variable.feature->index;
  }
  image.arguments.push_back(argument);
  return entry->second;
}

mlir::Type BodyGen::typeOf(const Type &type) {
  return irType(context, type.scalar);
}

void BodyGen::locate(Location location) {
  Position at = op.sources.position(location);
  setLoc(mlir::FileLineColLoc::get(context, at.path, at.line, at.column));
}

uint32_t BodyGen::addSite(Site::Kind siteKind, Location location,
                          std::string text) {
  image.sites.push_back(
      {siteKind, op.sources.origin(location), std::move(text)});
  return image.sites.size() - 1;
}

void BodyGen::check(Value holds, Location location, std::string message,
                    Value value) {
  locate(location);
  make<ir::CheckOp>(
      holds, slot.service,
      addSite(Site::Kind::Fault, location, std::move(message)), value,
      kind == RecordBody ? make<ir::PositionOp>() : load(lastRecord), Value());
}

BodyGen::Place BodyGen::allocate(const Type *type, const Variable *variable) {
  Place result{type, variable, Arrays(), integer(0)};
  for (ScalarType scalar : scalarsIn(*type)) {
    mlir::Type element = irType(context, scalar);
    if (Value &array = result.arrays[element]; !array)
      array =
          make<ir::VarOp>(getType<ir::ArrayType>(type->scalars, element, true));
  }
  return result;
}

/// A flag is a place with no type of the language.
BodyGen::Place BodyGen::allocateFlag(bool initial) {
  Place flag{nullptr, nullptr, Arrays(), integer(0)};
  flag.arrays[getI1Type()] =
      make<ir::VarOp>(getType<ir::ArrayType>(1, getI1Type(), true));
  store(truth(initial), flag);
  return flag;
}

BodyGen::Arrays BodyGen::declareGlobal(const Variable &variable) {
  const Type &type = *variable.type;
  std::string label = paramLabel(slot.service, op.name, variable.name);
  Arrays arrays;
  if (variable.kind == Variable::Feature) {
    static constexpr const char *kinds[] = {"moments", "histogram",
                                            "quantiles"};
    const Feature &feature = op.features[variable.index].empty;
    arrays[getNoneType()] = make<ir::FeatureOp>(
        getType<ir::FeatureType>(kinds[size_t(feature.kind)], type.scalars,
                                 feature.bins, feature.weighted),
        label, slot.firstKernelFeature + variable.index);
    return arrays;
  }

  mlir::Type element = typeOf(type.innermost());
  if (variable.kind == Variable::Output) {
    // One with no size is as long as the block, and lies in its column.
    if (type.scalars > 0)
      arrays[element] = make<ir::OutputOp>(
          getType<ir::ArrayType>(type.scalars, element, true),
          slot.bound->outputField(variable).name);
  } else if (variable.kind == Variable::Constant) {
    for (ScalarType scalar : scalarsIn(type)) {
      element = irType(context, scalar);
      std::vector<char> bytes(type.scalars * sizeOf(scalar));
      for (uint64_t i = 0; i < type.scalars; ++i)
        if (typeOf(type.scalarAt(i)) == element)
          storeNumber(
              variable.values[i], scalar,
              reinterpret_cast<std::byte *>(&bytes[i * sizeOf(scalar)]));
      arrays[element] = make<ir::TableOp>(
          getType<ir::ArrayType>(type.scalars, element, false),
          mlir::DenseElementsAttr::getFromRawBuffer(
              mlir::RankedTensorType::get({int64_t(type.scalars)}, element),
              bytes));
    }
  } else if (variable.kind != Variable::Input) {
    bool isParam = variable.kind == Variable::Param;
    arrays[element] = make<ir::ParamOp>(
        getType<ir::ArrayType>(type.scalars, element,
                               isParam && kind == SpecializeBody),
        isParam ? label : "@" + std::string(variable.name),
        slot.argumentOf(variable, image));
  }
  return arrays;
}

BodyGen::Place BodyGen::named(const Variable &variable) {
  auto [entry, isNew] = places.try_emplace(&variable);
  if (isNew) {
    InsertionGuard guard(*this);
    setInsertionPointToStart(&block);
    entry->second = {variable.type, &variable, declareGlobal(variable),
                     integer(0)};
  }
  return entry->second;
}

BodyGen::Place BodyGen::part(Place whole, const Type *type, uint64_t offset) {
  whole.type = type;
  whole.offset =
      createOrFold<arith::AddIOp>(whole.offset, integer(int64_t(offset)));
  return whole;
}

/// An index over the whole block.
Value BodyGen::checkedRecord(const Expr &index, std::string_view name) {
  Value position = value(index);
  check(make<arith::CmpIOp>(arith::CmpIPredicate::ult, position,
                            make<ir::CountOp>()),
        index.location,
        "index {} is outside " + std::string(name) +
            ", which has element_count elements",
        position);
  return position;
}

BodyGen::Place BodyGen::element(const Expr &expr) {
  Place result = place(expr[0]);
  const Type &array = *std::exchange(result.type, expr.type);
  std::string name =
      result.variable ? quote(result.variable->name) : "the array";
  if (array.extent != 0) {
    Value index = value(expr[1]);
    check(make<arith::CmpIOp>(arith::CmpIPredicate::ult, index,
                              integer(int64_t(array.extent))),
          expr[1].location,
          "index {} is outside " + name + ", which has " +
              plural(array.extent, "element"),
          index);
    result.offset = make<arith::AddIOp>(
        result.offset,
        make<arith::MulIOp>(index, integer(int64_t(expr.type->scalars))));
  } else if (result.variable->kind == Variable::Output) {
    result.offset = checkedRecord(expr[1], name);
  } else {
    result.record = checkedRecord(expr[1], name);
    store(result.record, lastRecord);
  }
  return result;
}

BodyGen::Place BodyGen::place(const Expr &expr) {
  switch (expr.kind) {
  case Expr::Name:
    return named(*expr.variable);
  case Expr::Index:
    return element(expr);
  case Expr::Member:
    return part(place(expr[0]), expr.type, expr.offsets[0]);
  case Expr::Initialize: {
    Place whole = named(*expr.variable);
    for (auto [operand, offset] : llvm::zip(expr.operands, expr.offsets))
      assignTo(part(whole, operand->type, offset), *operand);
    return whole;
  }
  case Expr::Call:
    return call(expr);
  case Expr::Comma:
    discard(expr[0]);
    return place(expr[1]);
  case Expr::Assign: {
    Place target = place(expr[0]);
    assignTo(target, expr[1]);
    return target;
  }
  default: {
    Place result = allocate(expr.type);
    when(
        condition(expr[0]), [&] { assignTo(result, expr[1]); },
        [&] { assignTo(result, expr[2]); });
    return result;
  }
  }
}

void BodyGen::assignTo(const Place &to, const Expr &source) {
  if (source.type->isScalar())
    return store(value(source), to);
  Place from = place(source);
  for (uint64_t i = 0; i < source.type->scalars; ++i) {
    const Type *type = &source.type->scalarAt(i);
    store(load(part(from, type, i)), part(to, type, i));
  }
}

Value BodyGen::load(const Place &from) {
  mlir::Type type = from.type ? typeOf(*from.type) : getI1Type();
  if (Value array = from.arrays.lookup(type))
    return make<ir::LoadOp>(array, from.offset);
  if (from.variable->kind == Variable::Input)
    return loadInput(from, *from.type);
  return make<ir::GetOp>(type, slot.service, from.offset);
}

void BodyGen::store(Value stored, const Place &to) {
  if (Value array = to.arrays.lookup(stored.getType()))
    make<ir::StoreOp>(stored, array, to.offset, Value());
  else
    make<ir::PutOp>(slot.service, stored, to.offset);
}

} // namespace ds
